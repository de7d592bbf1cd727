// The rank that arrives last at collectives. Its own collectives are the shortest: it is the
// others that look slow there.
#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "analysis/digest/trace/collective_match.hpp"
#include "analysis/findings/finding.hpp"
#include "analysis/findings/step_straggler.hpp"
#include "base/arithmetic.hpp"
#include "base/statistics.hpp"
#include "base/units.hpp"

namespace stepscope {
namespace {

// By step; a trace without steps has one entry.
using Lateness = std::map<std::optional<std::int64_t>, Nanos>;

// A rank is late by as much as it both arrived after the typical rank and waited less than that.
// The first alone would trust the clocks, and the second would blame the root of a broadcast.
void add_lateness(const MatchedCalls& matched, std::span<const Nanos> shifts,
                  std::vector<Lateness>& ranks) {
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
double lasting_share(const Lateness& lateness, const TraceDigest& trace) {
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

struct Excess {
  std::string phase;  // empty for the device's compute
  double share = 0;
};

// Where the late rank spends more than the others. A slow device holds the host up in any phase,
// so it is asked first.
Excess find_excess(std::span<const RankDigest> ranks, const Affected& late) {
  const auto excess_of = [&](auto measure) {
    return measure(*late.worst) - among_punctual(ranks, late.ranks, measure);
  };
  Excess largest{"", excess_of([](const RankDigest& rank) {
                   const auto& device = rank.traces->device;
                   return device ? fraction(device->compute_ns, rank.traces->judged_ns) : 0;
                 })};
  if (largest.share >= late.cost / 2) return largest;
  for (const auto& entry : late.worst->traces->phases) {
    const double share =
        excess_of([&](const RankDigest& rank) { return rank.traces->phases.share(entry.first); });
    if (share > largest.share) largest = {entry.first, share};
  }
  return largest.share >= late.cost / 2 ? largest : Excess{};
}

std::string advise_on_straggler(const Affected& late, const Excess& excess, std::size_t steps) {
  const RankDigest& rank = *late.worst;
  const std::string who = rank_and_host(rank);
  const std::string caveat =
      steps > 1 ? ""
                : " This rests on one step, and ranks start their profilers at different times: "
                  "record a few more to be sure.";
  if (excess.share == 0) {
    return fmt::format(
        "Look at {}, not at those that wait: check that it has no more work than they, and that "
        "nothing else uses its cores or device.{}",
        who, caveat);
  }
  if (excess.phase.empty()) {
    return fmt::format(
        "The kernels of {} take longer. Even out the batches, by tokens if lengths vary; if they "
        "are even, check that device's clocks and temperature.{}",
        who, caveat);
  }
  return advise_on_late_phase(rank, excess.phase) + caveat;
}

}  // namespace

std::optional<Finding> find_straggler(std::span<const RankDigest> ranks) {
  const std::vector<MatchedCalls> matched = match_collectives(ranks);
  const std::vector<Nanos> shifts = find_clock_shifts(matched, ranks.size());
  std::vector<Lateness> lateness(ranks.size());
  for (const MatchedCalls& calls : matched) add_lateness(calls, shifts, lateness);

  const auto lateness_of = [&](const RankDigest& rank) -> const Lateness& {
    return lateness[static_cast<std::size_t>(&rank - ranks.data())];
  };
  const auto share_of = [&](const RankDigest& rank) {
    return rank.traces ? lasting_share(lateness_of(rank), *rank.traces) : 0;
  };
  Affected late = find_most_delayed_ranks(ranks, share_of);
  if (late.worst == nullptr) return std::nullopt;
  // A wait costs nothing while the device that waits has other work.
  late.cost =
      std::min({late.cost, 1.0, among_punctual(ranks, late.ranks, [](const RankDigest& rank) {
                  const auto& device = rank.traces->device;
                  return device && device->communication_ns > 0
                             ? fraction(device->exposed_communication_ns, rank.traces->judged_ns)
                             : 1;
                })});
  if (late.cost < kFindingThreshold) return std::nullopt;

  const TraceDigest& trace = *late.worst->traces;
  const Excess excess = find_excess(ranks, late);
  const std::string subject =
      late.ranks.size() == 1 ? fmt::format("Rank {} arrives last at collectives", late.worst->rank)
                             : fmt::format("R{} arrive last at collectives, rank {} latest",
                                           format_ranks(late.ranks).substr(1), late.worst->rank);
  return late.finding(
      "straggler", excess.phase,
      fmt::format("{}, and the others wait: {}.", subject,
                  describe_cost(late.cost, trace.judged_ns, std::ssize(trace.steps))),
      advise_on_straggler(late, excess, lateness_of(*late.worst).size()));
}

}  // namespace stepscope
