// One-off costs of starting in a trace: loading a kernel, initialising a library, tuning.
#pragma once

#include <vector>

#include "analysis/digest/trace/trace_digest.hpp"
#include "analysis/digest/trace/trace_timeline.hpp"

namespace stepscope {

struct Startup {
  // The time for which no device had work during those calls, by the call or operator. Empty if
  // all of it is under 1% of the timeline.
  std::vector<NamedTotal> costs;
  std::vector<PhaseInterval> rest;  // the timeline without that time; only with `costs`
};

// A wait for data is never a cost of starting: each epoch may have it again.
Startup find_startup(const EventStore& events, const std::vector<PhaseInterval>& timeline);

}  // namespace stepscope
