#include "analysis/findings/device_idle.hpp"

#include <algorithm>

#include "base/arithmetic.hpp"

namespace stepscope::rules {
namespace {

// The host's phase during most of the long gaps; empty if that is `other`.
std::string phase_of_gaps(const DeviceFeed& feed) {
  const auto phase =
      std::ranges::max_element(feed.gap_phases, {}, [](const auto& entry) { return entry.second; });
  return phase != feed.gap_phases.end() && phase->first != kBuiltinNames[kOther] ? phase->first
                                                                                 : "";
}

bool gaps_are_outside_operators(const DeviceFeed& feed) {
  Nanos outside_ns = feed.gap_phases.sum();
  for (const NamedTotal& op : feed.gap_ops) outside_ns -= op.total_ns;
  return feed.gap_ops.empty() || outside_ns > feed.gap_phases.sum() / 2;
}

}  // namespace

std::optional<Found<DeviceIdle>> DeviceIdle::find(const Job& job) {
  const auto found = find_idle_case(job.ranks, &IdleCosts::rest);
  if (!found) return std::nullopt;
  const auto& [affected, feed, basis] = *found;
  const IdleCauses& causes = feed.causes;
  DeviceIdle evidence{basis};
  const SyncTotal* sync = find_rare_sync(feed);
  if (sync != nullptr && feed.long_sync_ns > feed.gap_phases.sum() / 2) evidence.sync = sync->name;

  if (causes.unknown_ns > causes.host_ns + causes.launch_ns + causes.sync_ns) {
    if (!feed.idle_ops.empty()) evidence.ops = {feed.idle_ops.front().name};
    return Found<DeviceIdle>{affected.impact(), evidence};
  }
  const double queued = fraction(causes.queued_ns - feed.lead_in_ns, feed.judged_ns);
  if (queued > idle_costs_of(*affected.worst).launch + affected.cost / 2) {
    evidence.cause = Cause::kQueued;
    return Found<DeviceIdle>{affected.impact(), evidence};
  }
  evidence.cause = gaps_are_outside_operators(feed) ? Cause::kPython : Cause::kOperators;
  if (evidence.cause == Cause::kOperators) {
    for (const NamedTotal& op : main_culprits(feed.gap_ops, &NamedTotal::total_ns))
      evidence.ops.push_back(op.name);
  }
  return Found<DeviceIdle>{affected.impact(phase_of_gaps(feed)), evidence};
}

}  // namespace stepscope::rules
