// Steps that took far longer than their neighbours. docs/incidents.md has the rules.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/steps.hpp"

namespace stepscope {

inline constexpr std::string_view kPeerCause = "peer";
inline constexpr std::string_view kContentionCause = "cpu_contention";

struct Incident {
  struct Event {
    std::string phase;
    Nanos start_ns;  // from the step's start, so negative in the step before
    Nanos duration_ns;
  };

  struct Part {
    std::string phase;
    Nanos excess_ns;
  };

  int rank = 0;
  int attempt = 0;
  std::int64_t step = 0;
  Nanos duration_ns = 0;
  Nanos excess_ns = 0;
  std::vector<Part> parts;  // They sum to the excess. That of `phase` is first, then the largest.
  std::string phase;        // that holds most of the excess
  Nanos core_wait_ns = 0;   // by which it waited longer for a core than its neighbours
  bool contended = false;   // That wait explains it.
  bool waited = false;      // Most of it was a wait for other ranks.
  std::optional<int> peer;  // the rank that it waited for
  bool by_device = false;   // The times are the device's.

  // The evidence, as far as it was kept.
  std::optional<model::ThreadUsage> usage;
  std::vector<std::string> stack;  // the innermost frame last
  std::vector<Event> events;       // by their start

  std::string_view cause() const {
    return peer ? kPeerCause : contended ? kContentionCause : std::string_view(phase);
  }
};

// What one rank can say of a slow step. Whether it waited for another shows only beside the others.
struct SlowStep {
  enum class Standing {
    kIncident,
    kMinor,    // It matters only if it held another rank up.
    kExcused,  // It had more work, or did what recurs regularly. Waits for it are excused too.
  };

  Incident incident;
  Standing standing = Standing::kIncident;
  bool may_hide_wait = false;
  std::size_t index = 0;  // among its attempt's steps
};

}  // namespace stepscope
