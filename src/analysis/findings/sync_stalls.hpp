#pragma once

#include "analysis/findings/measures/idle_costs.hpp"

namespace stepscope::rules {

// The host waits for the device, which then has nothing queued until the host catches up.
struct SyncStalls {
  static constexpr std::string_view kKind = "sync_stalls";
  static std::optional<Found<SyncStalls>> find(const Job& job);

  struct Sync {
    std::string name;
    std::int64_t calls = 0;  // in all traced steps
    Nanos idle_ns = 0;

    void fields(auto&& field) const {
      field("name", name);
      field("calls", calls);
      field("idle_ns", idle_ns);
    }
  };

  IdleBasis idle;
  std::vector<Sync> syncs;  // the costliest few; never empty

  void fields(auto&& field) const {
    idle.fields(field);
    field("syncs", syncs);
  }
};

}  // namespace stepscope::rules
