#include "analysis/findings/measures/collective_delays.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "analysis/digest/trace/collective_match.hpp"
#include "base/arithmetic.hpp"
#include "base/statistics.hpp"

namespace stepscope::rules {
namespace {

// By step; a trace without steps has one entry.
using LatenessByStep = std::map<std::optional<std::int64_t>, Nanos>;

// A rank is late by as much as it both arrived after the typical rank and waited less than that.
// The first alone would trust the clocks, and the second would blame the root of a broadcast.
void add_lateness(const MatchedCalls& matched, std::span<const Nanos> shifts,
                  std::vector<LatenessByStep>& ranks) {
  const std::size_t count = matched.members.size();
  std::vector<Nanos> arrivals(count);
  std::vector<Nanos> negated_durations(count);
  std::vector<Nanos> totals(count);
  const auto typical = [](std::vector<Nanos> values) { return percentile(values, 50); };
  // gloo's calls run beside the host's work and each other, so each shows the same delay again.
  const bool adds_up = matched.series->library != "gloo";
  for (std::size_t n = 0; n < matched.members.front().calls.size(); ++n) {
    for (std::size_t i = 0; i < count; ++i) {
      const auto& call = matched.members[i].calls[n];
      arrivals[i] = call.arrival_ns + shifts[matched.members[i].rank];
      negated_durations[i] = call.arrival_ns - call.end_ns;
    }
    const Nanos arrival = typical(arrivals);
    const Nanos negated_duration = typical(negated_durations);
    for (std::size_t i = 0; i < count; ++i) {
      const Nanos late = std::max<Nanos>(
          std::min(arrivals[i] - arrival, negated_durations[i] - negated_duration), 0);
      if (adds_up) add_saturating(totals[i], late);
      totals[i] = std::max(totals[i], late);
    }
  }
  for (std::size_t i = 0; i < count; ++i)
    add_saturating(ranks[matched.members[i].rank][matched.step], totals[i]);
}

// The share of a step by which a rank is late in most steps. Ranks that take turns, and one that
// was only the last to start its profiler, come out at 0.
double lasting_share(const LatenessByStep& lateness, const TraceDigest& trace) {
  std::map<std::optional<std::int64_t>, Nanos> durations = {{std::nullopt, trace.judged_ns}};
  for (const TraceStep& step : trace.steps) add_saturating(durations[step.step], step.duration_ns);
  std::vector<double> shares;
  for (const auto& [step, late_ns] : lateness) shares.push_back(fraction(late_ns, durations[step]));
  if (shares.empty()) return 0;
  std::ranges::sort(shares);
  return shares[shares.size() / 4] < kFindingThreshold / 2 ? 0 : shares[(shares.size() - 1) / 2];
}

// The median over the ranks that are not late.
template <typename Measure>
double among_punctual(std::span<const RankDigest> ranks, std::span<const int> late,
                      Measure measure) {
  std::vector<double> values;
  for (const RankDigest& rank : ranks) {
    if (rank.traces && !std::ranges::binary_search(late, rank.rank))
      values.push_back(measure(rank));
  }
  return values.empty() ? 0 : median_of(std::move(values));
}

// Finds where the worst late rank spends more than the others. A slow device holds the host up in
// any phase, so kernels are checked first.
void locate_delay(std::span<const RankDigest> ranks, const Affected& late, Delay& delay) {
  const auto excess_of = [&](auto measure) {
    return measure(*late.worst) - among_punctual(ranks, late.ranks, measure);
  };
  double largest = delay.share / 2;
  delay.slower_kernels = largest <= excess_of([](const RankDigest& rank) {
                           const auto& device = rank.traces->device;
                           return device ? fraction(device->compute_ns, rank.traces->judged_ns) : 0;
                         });
  if (delay.slower_kernels) return;
  for (const auto& entry : late.worst->traces->phases) {
    const double excess =
        excess_of([&](const RankDigest& rank) { return rank.traces->phases.share(entry.first); });
    if (excess < largest) continue;
    largest = excess;
    delay.phase = entry.first;
  }
}

// A wait costs nothing while the device that waits has other work.
double most_that_waits_cost(const RankDigest& rank) {
  const auto& device = rank.traces->device;
  if (!device || device->communication_ns == 0) return 1;
  return std::min(fraction(device->exposed_communication_ns, rank.traces->judged_ns), 1.0);
}

}  // namespace

std::vector<Delay> delays_at_collectives(const Job& job) {
  const std::span<const RankDigest> ranks = job.ranks;
  const std::vector<MatchedCalls> matched = match_collectives(ranks);
  const std::vector<Nanos> shifts = find_clock_shifts(matched, ranks.size());
  std::vector<LatenessByStep> lateness(ranks.size());
  for (const MatchedCalls& calls : matched) add_lateness(calls, shifts, lateness);

  const auto index_of = [&](const RankDigest& rank) {
    return static_cast<std::size_t>(&rank - ranks.data());
  };
  const auto share_of = [&](const RankDigest& rank) {
    return rank.traces ? lasting_share(lateness[index_of(rank)], *rank.traces) : 0;
  };
  std::vector<Delay> delays(ranks.size());
  const Affected late = find_most_delayed_ranks(ranks, share_of);
  if (late.worst == nullptr) return delays;
  const double cost = std::min(late.cost, among_punctual(ranks, late.ranks, most_that_waits_cost));
  // In a window's few steps, any rank on a busy machine can be late by its waits for a core.
  if (cost < core_wait_share(*late.worst)) return delays;
  for (const RankDigest& rank : ranks) {
    if (!std::ranges::binary_search(late.ranks, rank.rank)) continue;
    const double share = share_of(rank) * cost / late.cost;
    delays[index_of(rank)] = {share,
                              std::llround(share * static_cast<double>(rank.traces->judged_ns)),
                              std::ssize(rank.traces->steps)};
  }
  locate_delay(ranks, late, delays[index_of(*late.worst)]);
  return delays;
}

}  // namespace stepscope::rules
