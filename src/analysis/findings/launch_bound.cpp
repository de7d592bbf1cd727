#include "analysis/findings/launch_bound.hpp"

#include <algorithm>

#include "import/vocabulary.hpp"

namespace stepscope::rules {
namespace {

// A graph launches many kernels with one call.
constexpr std::int64_t kKernelsPerGraph = 4;

std::optional<std::string> op_that_stands_out(const DeviceFeed& feed) {
  const auto op = std::ranges::find_if(
      feed.idle_ops, [](const NamedTotal& total) { return traits_of(total.name).phase != kData; });
  if (op == feed.idle_ops.end() || op->total_ns <= feed.idle_ns / 4) return std::nullopt;
  return op->name;
}

}  // namespace

std::optional<Found<LaunchBound>> LaunchBound::find(const Job& job) {
  const auto found = find_idle_case(job.ranks, &IdleCosts::launch);
  if (!found) return std::nullopt;
  const DeviceFeed& feed = found->feed;
  std::int64_t copies = 0;
  if (const auto& device = found->affected.worst->traces->device) {
    for (const CopyTotal& copy : device->copies) copies += copy.calls;
  }
  return Found<LaunchBound>{
      found->affected.impact(),
      {.idle = found->basis,
       .host_is_late = feed.causes.launch_ns >= feed.causes.queued_ns - feed.lead_in_ns,
       .kernels = feed.launched_kernels,
       .short_kernels = feed.short_kernels,
       .copies = copies,
       .uses_graphs = feed.launched_kernels > kKernelsPerGraph * feed.launches,
       .op = op_that_stands_out(feed)}};
}

}  // namespace stepscope::rules
