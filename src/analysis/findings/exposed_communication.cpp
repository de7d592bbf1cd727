#include "analysis/findings/exposed_communication.hpp"

#include <algorithm>

#include "analysis/digest/trace/trace_digest.hpp"
#include "analysis/findings/straggler.hpp"
#include "base/arithmetic.hpp"
#include "import/vocabulary.hpp"

namespace stepscope::rules {
namespace {

// A device may run on long after the host's last step, and its figures count that too.
double exposed_share(const RankDigest& rank) {
  if (!rank.traces || !rank.traces->device || rank.traces->lacks_device_events) return 0;
  const TraceDigest& trace = *rank.traces;
  const DeviceFigures& device = *trace.device;
  const int devices = std::max(device.device_count, 1);
  return fraction(device.exposed_communication_ns / devices,
                  std::max(device.span_ns / devices, trace.judged_ns) - trace.startup_ns());
}

std::optional<std::string> longest_operation(const TraceDigest& trace) {
  Totals<double> times;
  for (const CollectiveSeries& series : trace.collectives) {
    double ns = 0;
    for (const auto& call : series.calls) ns += static_cast<double>(call.end_ns - call.arrival_ns);
    if (series.library != "gloo") times.add(series.operation, ns);
  }
  const auto longest =
      std::ranges::max_element(times, {}, [](const auto& entry) { return entry.second; });
  return longest == times.end() ? std::nullopt : std::optional(longest->first);
}

// A straggler waits for nobody, so what is exposed on it would be exposed without it too.
const RankDigest* least_exposed_straggler(const Job& job) {
  const Impact* stragglers = job.found<Straggler>();
  const RankDigest* least = nullptr;
  for (const RankDigest& rank : job.ranks) {
    if (stragglers == nullptr || !std::ranges::binary_search(stragglers->ranks, rank.rank))
      continue;
    if (least == nullptr || exposed_share(rank) < exposed_share(*least)) least = &rank;
  }
  return least;
}

}  // namespace

std::optional<Found<ExposedCommunication>> ExposedCommunication::find(const Job& job) {
  const RankDigest* straggler = least_exposed_straggler(job);
  const double most = straggler != nullptr ? exposed_share(*straggler) : 1;
  Affected affected = find_affected(
      job.ranks, [&](const RankDigest& rank) { return std::min(exposed_share(rank), most); });
  if (affected.worst == nullptr) return std::nullopt;
  if (straggler != nullptr) affected.worst = straggler;
  const TraceDigest& trace = *affected.worst->traces;
  const auto has_trace = [](const RankDigest& rank) { return rank.traces != nullptr; };
  return Found<ExposedCommunication>{
      affected.impact(kBuiltinNames[kCommunication]),
      {.basis = {trace.judged_ns - trace.startup_ns(), std::ssize(trace.steps)},
       .operation = longest_operation(trace),
       .excludes_straggler = straggler != nullptr,
       .sees_peers = std::ranges::count_if(job.ranks, has_trace) > 1}};
}

}  // namespace stepscope::rules
