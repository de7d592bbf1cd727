#pragma once

#include "analysis/digest/trace/trace_digest.hpp"

namespace stepscope {

// A rank's idle device time by cause, as shares of step time. No moment is in two of them. One-off
// costs of starting are in none, nor in the time that they are shares of.
//
// Profiling slows the host and hardly the device, so a trace overstates idle time. Where a run has
// steps outside its windows, the shares are of those steps, and only the idle time that fits in
// them beside the device's work is counted.
struct IdleCosts {
  double data = 0;
  double sync = 0;
  double launch = 0;
  double rest = 0;  // with those of the others that are too small to be reported by themselves

  // What they are shares of.
  Nanos duration_ns = 0;
  std::int64_t steps = 0;
  bool is_corrected = false;
};

// The wait after which the device idles most, if the host makes it only once or twice a step, as
// for logging the loss. A long gap after such a wait is blamed on what the host does in it.
const SyncTotal* find_rare_sync(const DeviceFeed& feed);

// All 0 without device events.
IdleCosts idle_costs_of(const RankDigest& rank);

}  // namespace stepscope
