// Everything that is known about a run or a job's traces, ready to be written in any form.
#pragma once

#include <string>
#include <vector>

#include "analysis/digest.hpp"
#include "analysis/digest_files.hpp"
#include "analysis/finding.hpp"
#include "analysis/sources.hpp"

namespace stepscope {

struct Report {
  std::vector<fs::path> paths;
  std::string verdict;
  std::string remedy;              // of a verdict that is no finding
  std::vector<Finding> findings;   // the costliest first
  std::vector<std::string> hints;  // what would make the next report say more
  std::vector<std::string> warnings;
  std::vector<int> missing_ranks;
  std::vector<RankDigest> ranks;                   // never empty
  std::vector<std::vector<Recording>> recordings;  // beside `ranks`; only with Detail::kSteps

  bool is_traced() const { return ranks.front().is_traced; }
};

enum class Detail { kDigests, kSteps, kSpans };

// Of all ranks, unless `only_ranks`, which rise, names some. Throws Error.
Report analyse(const Sources& sources, Detail detail, const DigestOptions& options = {},
               std::span<const int> only_ranks = {});

// The reduce step of analyse(): fills in all that is judged from the ranks' digests.
void conclude(Report& report);

}  // namespace stepscope
