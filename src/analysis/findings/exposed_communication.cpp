#include <fmt/format.h>

#include <algorithm>

#include "analysis/digest/trace/trace_digest.hpp"
#include "analysis/digest/trace/trace_vocabulary.hpp"
#include "analysis/findings/finding.hpp"
#include "base/arithmetic.hpp"
#include "base/units.hpp"

namespace stepscope {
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

std::string longest_operation(const TraceDigest& trace) {
  Totals<double> times;
  for (const CollectiveSeries& series : trace.collectives) {
    double ns = 0;
    for (const auto& call : series.calls) ns += static_cast<double>(call.end_ns - call.arrival_ns);
    if (series.library != "gloo") times.add(series.operation, ns);
  }
  const auto longest =
      std::ranges::max_element(times, {}, [](const auto& entry) { return entry.second; });
  return longest == times.end() ? "" : longest->first;
}

std::string_view advise_on_operation(std::string_view operation) {
  if (operation.starts_with("allreduce")) {
    return "Most is all-reduce. For gradients: accumulate under no_sync(), compress them "
           "(bf16_compress_hook), tune bucket_cap_mb, or use a bigger batch.";
  }
  if (operation.find("allgather") != std::string_view::npos ||
      operation.find("reducescatter") != std::string_view::npos) {
    return "Most is all-gather or reduce-scatter. With FSDP: prefetch, communicate in bf16, or "
           "shard only within a node.";
  }
  if (operation.ends_with("dispatch") || operation.ends_with("combine")) {
    return "Most is the dispatch and combine of experts' tokens. Overlap them with another "
           "micro-batch's compute, balance the experts' load, or keep experts within a node.";
  }
  if (is_point_to_point(operation) || operation.starts_with("alltoall")) {
    return "Most is all-to-all or send and receive. Start it early with async_op=True and compute "
           "meanwhile; in a pipeline, use more micro-batches.";
  }
  return "Start collectives early with async_op=True and compute meanwhile, or communicate less "
         "often with a bigger batch.";
}

}  // namespace

std::optional<Finding> find_exposed_communication(std::span<const RankDigest> ranks,
                                                  std::span<const int> stragglers) {
  // A straggler waits for nobody, so what is exposed there would be so without it.
  const RankDigest* least = nullptr;
  for (const RankDigest& rank : ranks) {
    if (!std::ranges::binary_search(stragglers, rank.rank)) continue;
    if (least == nullptr || exposed_share(rank) < exposed_share(*least)) least = &rank;
  }
  const double most = least != nullptr ? exposed_share(*least) : 1;
  Affected affected = find_affected(
      ranks, [&](const RankDigest& rank) { return std::min(exposed_share(rank), most); });
  if (affected.worst == nullptr) return std::nullopt;
  if (least != nullptr) affected.worst = least;
  const TraceDigest& trace = *affected.worst->traces;
  const bool sees_peers = std::ranges::count_if(ranks, [](const RankDigest& rank) {
                            return rank.traces != nullptr;
                          }) > 1;
  return affected.finding(
      "exposed_communication", std::string(kBuiltinNames[kCommunication]),
      fmt::format("Communication is not hidden behind compute{}: {}.",
                  stragglers.empty() ? affected.where : ", apart from any wait for a late rank",
                  describe_cost(affected.cost, trace.judged_ns - trace.startup_ns(),
                                std::ssize(trace.steps))),
      fmt::format("{}{}", advise_on_operation(longest_operation(trace)),
                  sees_peers ? ""
                             : " It may also be a wait for a slower rank, which only the "
                               "other ranks' traces can show."));
}

}  // namespace stepscope
