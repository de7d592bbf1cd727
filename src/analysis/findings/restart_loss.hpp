#pragma once

#include "analysis/findings/finding.hpp"

namespace stepscope::rules {

// Restarts cost kFindingThreshold or more. This cost is a share of the job's whole time.
struct RestartLoss {
  static constexpr std::string_view kKind = "restart_loss";
  static std::optional<Found<RestartLoss>> find(const Job& job);

  Restarts restarts;

  void fields(auto&& field) const {
    field("count", restarts.count);
    field("lost_ns", restarts.lost_ns());
    field("startup_ns", restarts.startup_ns);
    field("repeated_steps", restarts.loss.repeated_steps);
    field("repeated_ns", restarts.loss.repeated_ns);
    field("unfinished_ns", restarts.loss.unfinished_ns);
    field("down_ns", restarts.loss.down_ns);
  }
};

}  // namespace stepscope::rules
