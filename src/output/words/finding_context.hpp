// What the sentences of all findings share.
#pragma once

#include <string>

#include "output/words/findings.hpp"

namespace stepscope {

struct FindingContext {
  const Impact& impact;
  const Report& report;

  const RankDigest& worst() const { return report.rank(impact.worst_rank); }

  // " on ranks 0-3, most on rank 2"; empty if the report has one rank.
  std::string where() const;

  // "23%"
  std::string percent() const;

  // "23% of step time, 4.00 ms of each 17.4 ms step", or without steps "23% of the 2.00 s traced".
  std::string cost(const CostBasis& basis) const;
};

}  // namespace stepscope
