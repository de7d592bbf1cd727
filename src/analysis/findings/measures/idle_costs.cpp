#include "analysis/findings/measures/idle_costs.hpp"

#include <algorithm>

#include "base/arithmetic.hpp"

namespace stepscope {
namespace {

// A launched kernel may wait this long to start for no other reason than that it is one more.
constexpr double kQueuedPerKernelNs = 20'000;
// With fewer kernels than this, there is nothing to fuse.
constexpr std::int64_t kManyKernels = 20;

}  // namespace

const SyncTotal* find_rare_sync(const DeviceFeed& feed) {
  if (feed.syncs.empty()) return nullptr;
  const SyncTotal& worst = *std::ranges::max_element(feed.syncs, {}, &SyncTotal::idle_ns);
  return worst.calls < 3 * std::max<std::int64_t>(feed.steps, 1) ? &worst : nullptr;
}

IdleCosts idle_costs_of(const RankDigest& rank) {
  if (!rank.traces || !rank.traces->steady_feed) return {};
  const DeviceFeed& feed = *rank.traces->steady_feed;
  const auto share = [&](Nanos ns) { return fraction(ns, feed.judged_ns); };
  const double idle = share(feed.idle_ns - feed.lead_in_ns);
  const double latency = std::min(share(feed.causes.queued_ns - feed.lead_in_ns),
                                  share(feed.launched_kernels) * kQueuedPerKernelNs);
  IdleCosts costs{.data = share(feed.causes.data_ns),
                  .sync = share(feed.causes.sync_ns -
                                (find_rare_sync(feed) != nullptr ? feed.long_sync_ns : 0)),
                  .launch = share(feed.causes.launch_ns) + latency,
                  .duration_ns = feed.judged_ns,
                  .steps = feed.steps};
  if (feed.launched_kernels < kManyKernels) costs.launch = 0;
  costs.rest = std::max(idle - costs.data - costs.sync - costs.launch, 0.0);

  const Summary& steady = rank.steady;
  costs.is_corrected = steady.step_time && steady.step_count >= kStepsToJudge &&
                       steady.profiled_count == 0 && feed.steps > 0;
  if (costs.is_corrected) {
    // In units of the unprofiled step. The median keeps checkpoints and evaluation out.
    const double stretch = fraction(feed.judged_ns / feed.steps, steady.step_time->median_ns);
    const double room = std::max(1 - (1 - idle + costs.data) * stretch, 0.0);
    const double by_host = idle - costs.data;
    const double scale = by_host > 0 ? std::min(stretch, room / by_host) : 0;
    for (double* cost : {&costs.sync, &costs.launch, &costs.rest}) *cost *= scale;
    costs.data *= stretch;
    costs.duration_ns = steady.step_time->median_ns;
    costs.steps = 1;
  }
  for (const double cost : {costs.data, costs.sync, costs.launch}) {
    if (cost < kFindingThreshold) costs.rest += cost;
  }
  return costs;
}

std::optional<IdleCase> find_idle_case(std::span<const RankDigest> ranks,
                                       double IdleCosts::*cause) {
  const Affected affected =
      find_affected(ranks, [&](const RankDigest& rank) { return idle_costs_of(rank).*cause; });
  if (affected.worst == nullptr) return std::nullopt;
  const TraceDigest& trace = *affected.worst->traces;
  if (!trace.steady_feed) return std::nullopt;
  const IdleCosts costs = idle_costs_of(*affected.worst);
  return IdleCase{affected,
                  *trace.steady_feed,
                  {.basis = {costs.duration_ns, costs.steps},
                   .traced_steps = trace.steady_feed->steps,
                   .is_upper_limit = !costs.is_corrected,
                   .excludes_startup = !costs.is_corrected && !trace.startup.empty()}};
}

}  // namespace stepscope
