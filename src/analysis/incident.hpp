// Steps that took far longer than their neighbours. docs/incidents.md has the rules.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "analysis/cpu_use.hpp"
#include "analysis/step_costs.hpp"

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
  std::optional<format::Usage> usage;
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
  std::size_t place = 0;  // in its StepCosts
};

std::vector<SlowStep> find_slow_steps(const StepCosts& costs, const CpuHistory& cpu);

// Adds what the recorder kept of it.
void add_evidence(SlowStep& slow, const StepCosts& costs);

struct RankDigest;

// The job's incidents by attempt, step and rank, each wait laid at its peer's door.
std::vector<Incident> match_incidents(std::span<const RankDigest> ranks);

// "500 ms more, 300 ms of it in `other` and 200 ms in `forward`", or "300 ms more in `gc`".
// `more` is the word for an excess that is no wait, and `quote` goes around names.
std::string describe_excess(const Incident& incident, std::string_view more,
                            std::string_view quote);

// One slow step of the job: the rank that caused it, and those that waited for that.
struct JobIncident {
  const Incident* incident;
  std::vector<int> others;  // that waited for it, or that were as slow for the same cause
  bool others_waited = false;
};

// The costliest first. They point into `incidents`.
std::vector<JobIncident> group_incidents(std::span<const Incident> incidents);

}  // namespace stepscope
