#pragma once

#include <span>
#include <vector>

#include "analysis/digest/trace/trace_digest.hpp"
#include "analysis/findings/finding.hpp"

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

// The evidence that all findings on idle time share.
struct IdleBasis {
  CostBasis basis;
  std::int64_t traced_steps = 0;
  bool is_upper_limit = false;  // There are no unprofiled steps to correct the cost by.
  bool excludes_startup = false;

  void fields(auto&& field) const {
    basis.fields(field);
    field("traced_steps", traced_steps);
    field("is_upper_limit", is_upper_limit);
    field("excludes_startup", excludes_startup);
  }
};

// The ranks on which one cause of idle time costs enough, and the figures of the worst.
struct IdleCase {
  Affected affected;
  const DeviceFeed& feed;
  IdleBasis basis;
};
std::optional<IdleCase> find_idle_case(std::span<const RankDigest> ranks, double IdleCosts::*cause);

// The first three of `totals`, which fall, without those below a fifth of the first.
template <typename Total>
std::span<const Total> main_culprits(const std::vector<Total>& totals, Nanos Total::*ns) {
  std::size_t count = 0;
  while (count < std::min<std::size_t>(totals.size(), 3) && totals[count].*ns >= totals[0].*ns / 5)
    ++count;
  return std::span(totals).first(count);
}

}  // namespace stepscope
