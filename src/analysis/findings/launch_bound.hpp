#pragma once

#include "analysis/findings/measures/idle_costs.hpp"

namespace stepscope::rules {

// The device idles in many short gaps between small kernels. Counts are of all traced steps.
struct LaunchBound {
  static constexpr std::string_view kKind = "launch_bound";
  static std::optional<Found<LaunchBound>> find(const Job& job);

  IdleBasis idle;
  bool host_is_late = false;  // Otherwise most of the time is the device's latency in starting.
  std::int64_t kernels = 0;
  std::int64_t short_kernels = 0;  // shorter than kShortKernelNs
  std::int64_t copies = 0;
  bool uses_graphs = false;
  std::optional<std::string> op;  // during which the device waits most, if one stands out

  void fields(auto&& field) const {
    idle.fields(field);
    field("host_is_late", host_is_late);
    field("kernels", kernels);
    field("short_kernels", short_kernels);
    field("copies", copies);
    field("uses_graphs", uses_graphs);
    field("operator", op);
  }
};

}  // namespace stepscope::rules
