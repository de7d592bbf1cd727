#pragma once

#include <array>

#include "analysis/findings/measures/idle_costs.hpp"

namespace stepscope::rules {

// The device's idle time that is not due to input, synchronisation or launches.
struct DeviceIdle {
  static constexpr std::string_view kKind = "device_idle";
  static std::optional<Found<DeviceIdle>> find(const Job& job);

  enum class Cause {
    kUnknown,    // The trace lacks the launches.
    kQueued,     // The next work had been launched.
    kPython,     // The host was outside any operator.
    kOperators,  // The host was in `ops`.
  };
  static constexpr std::array kCauses = {"unknown", "queued", "python", "operators"};

  IdleBasis idle;
  Cause cause = Cause::kUnknown;
  std::vector<std::string> ops = {};     // on the host, that overlap the idle time most
  std::optional<std::string> sync = {};  // that emptied the device's queue before the gaps

  void fields(auto&& field) const {
    idle.fields(field);
    field("cause", kCauses.at(static_cast<std::size_t>(cause)));
    field("operators", ops);
    field("sync", sync);
  }
};

}  // namespace stepscope::rules
