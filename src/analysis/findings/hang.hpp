#pragma once

#include "analysis/findings/finding.hpp"

namespace stepscope::rules {

// The job is alive and makes no progress. analysis/health/ has the timeouts and finds the suspects.
struct Hang {
  static constexpr std::string_view kKind = "hang";
  static std::optional<Found<Hang>> find(const Job& job);

  std::vector<int> suspects;
  std::vector<int> waiting;
  std::int64_t step = 0;  // This and the rest are of the finding's worst rank.
  std::optional<Nanos> idle_ns;
  std::vector<std::string> stack;

  void fields(auto&& field) const {
    field("suspects", suspects);
    field("waiting", waiting);
    field("step", step);
    field("idle_ns", idle_ns);
    field("stack", stack);
  }
};

}  // namespace stepscope::rules
