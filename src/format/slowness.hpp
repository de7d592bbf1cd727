// When a step is slow. The recorder keeps evidence by the same rules by which reports judge.
#pragma once

#include <algorithm>

#include "base/clock.hpp"

namespace stepscope {

// Twice as long as the usual step, and 50 ms longer.
inline Nanos incident_threshold(Nanos usual_ns) {
  return usual_ns + std::max(usual_ns, 50 * kMillisecond);
}

// A step beyond this may turn out to be an incident, or the cause of one on another rank.
inline Nanos suspicion_threshold(Nanos usual_ns) {
  return usual_ns + std::max(usual_ns / 2, 30 * kMillisecond);
}

// A step has more work than usual from this factor on.
inline constexpr double kMoreWork = 1.25;

}  // namespace stepscope
