#pragma once

#include "analysis/findings/finding.hpp"

namespace stepscope::rules {

// A phase takes far more of a step on one rank, although no rank was seen to wait for it. The cost
// is the difference in shares, which is the most that the others can lose.
struct Imbalance {
  static constexpr std::string_view kKind = "imbalance";
  static std::optional<Found<Imbalance>> find(const Job& job);

  double share = 0;
  double typical_share = 0;

  void fields(auto&& field) const {
    field("share", share);
    field("typical_share", typical_share);
  }
};

}  // namespace stepscope::rules
