// The findings that share out a device's idle time: sync_stalls, launch_bound and device_idle.
#include <fmt/format.h>

#include <algorithm>

#include "analysis/digest/trace/trace_digest.hpp"
#include "analysis/digest/trace/trace_vocabulary.hpp"
#include "analysis/findings/finding.hpp"
#include "analysis/findings/idle_costs.hpp"
#include "base/arithmetic.hpp"
#include "base/units.hpp"

namespace stepscope {
namespace {

// The worst rank of one cause, and what is known of its device.
struct IdleCase {
  Affected affected;
  const DeviceFeed& feed;
  std::string cost;

  // "120 launches a step"
  std::string rate_of(std::int64_t count, std::string_view noun) const {
    if (feed.steps == 0) return counted(count, noun);
    if (count < feed.steps)
      return fmt::format("{} in {}", counted(count, noun), counted(feed.steps, "step"));
    return counted((count + feed.steps / 2) / feed.steps, noun) + " a step";
  }
};

std::optional<IdleCase> find_idle_case(std::span<const RankDigest> ranks,
                                       double IdleCosts::*cause) {
  const Affected affected =
      find_affected(ranks, [&](const RankDigest& rank) { return idle_costs_of(rank).*cause; });
  if (affected.worst == nullptr) return std::nullopt;
  const auto& feed = affected.worst->traces->steady_feed;
  if (!feed) return std::nullopt;
  const IdleCosts costs = idle_costs_of(*affected.worst);
  const bool is_rest = !costs.is_corrected && !affected.worst->traces->startup.empty();
  return IdleCase{affected, *feed,
                  describe_cost(affected.cost, costs.duration_ns, costs.steps) +
                      (is_rest ? ", start-up aside" : "")};
}

std::string_view advise_on_sync(std::string_view name) {
  const auto has = [&](std::string_view part) { return name.find(part) != std::string_view::npos; };
  if (has("item") || has("scalar") || has("is_nonzero")) {
    return "Keep values on the device: sum losses as tensors and call .item() only when you log, "
           "and use torch.where in place of `if tensor`.";
  }
  if (name == "aten::to" || has("copy") || has("Memcpy")) {
    return "Copy to the device from pinned memory with non_blocking=True, make constants there "
           "once, and call .cpu() less often.";
  }
  if (has("Free")) {
    return "The allocator is giving memory back. Drop calls of empty_cache(), or if memory is "
           "short, try PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True.";
  }
  if (has("Synchronize")) {
    return "Unless it is there to time a benchmark, remove the call of synchronize(); time with "
           "device events instead.";
  }
  if (has("nonzero") || has("index") || has("masked") || has("unique") || has("repeat_inter")) {
    return "An operator whose result's shape depends on the data must wait for it. Use masks of "
           "fixed shape (torch.where), and keep index tensors on the device.";
  }
  return "torch.cuda.set_sync_debug_mode(\"warn\") shows the lines that wait. If they do so only "
         "at "
         "first, to tune or to allocate, record later steps.";
}

std::string_view advise_on_host_op(std::string_view name) {
  if (name == "aten::to" || name == "aten::copy_" || name == "aten::pin_memory") {
    return "If it copies batches, pass pin_memory=True to the DataLoader and non_blocking=True to "
           ".to(), and convert types on the device. If it moves the model, record later steps.";
  }
  return "If that work is on the CPU, move it to the device or into loader workers. If it is slow "
         "only at first (tuning, compiling, allocating), record later steps.";
}

// The longest that a name can be and still leave a sentence readable.
std::string brief(std::string_view name) {
  constexpr std::string_view kEngine = "autograd::engine::evaluate_function: ";
  constexpr std::size_t kLongest = 60;
  if (name.starts_with(kEngine)) name.remove_prefix(kEngine.size());
  if (name.size() <= kLongest) return std::string(name);
  std::size_t end = kLongest;
  while (end > 0 && (static_cast<unsigned char>(name[end]) & 0xC0U) == 0x80U) --end;
  return std::string(name.substr(0, end)) + "...";
}

}  // namespace

std::optional<Finding> find_sync_stalls(std::span<const RankDigest> ranks) {
  const auto found = find_idle_case(ranks, &IdleCosts::sync);
  if (!found || found->feed.syncs.empty()) return std::nullopt;
  std::vector<SyncTotal> syncs = found->feed.syncs;
  std::ranges::stable_sort(syncs, std::greater{}, &SyncTotal::idle_ns);
  std::vector<std::string> culprits;
  for (const SyncTotal& sync : syncs) {
    if (culprits.size() == 3 || sync.idle_ns < syncs.front().idle_ns / 5) break;
    culprits.push_back(
        fmt::format("{} ({})", brief(sync.name), found->rate_of(sync.calls, "wait")));
  }
  return found->affected.finding(
      "sync_stalls", "",
      fmt::format("The device runs dry after the host has waited for it in {}{}: {}.",
                  fmt::join(culprits, ", "), found->affected.where, found->cost),
      std::string(advise_on_sync(syncs.front().name)));
}

std::optional<Finding> find_launch_bound(std::span<const RankDigest> ranks) {
  const auto found = find_idle_case(ranks, &IdleCosts::launch);
  if (!found) return std::nullopt;
  const DeviceFeed& feed = found->feed;
  // A graph launches many kernels with one call.
  const bool in_graphs = feed.launched_kernels > 4 * feed.launches;
  const auto op = std::ranges::find_if(
      feed.idle_ops, [](const NamedTotal& total) { return traits_of(total.name).phase != kData; });
  const bool op_stands_out = op != feed.idle_ops.end() && op->total_ns > feed.idle_ns / 4;
  std::int64_t copies = 0;
  if (const auto& device = found->affected.worst->traces->device) {
    for (const CopyTotal& copy : device->copies) copies += copy.calls;
  }
  const std::string on_copies =
      copies > feed.launched_kernels
          ? fmt::format(" It also makes {}: join small tensors before you move them.",
                        found->rate_of(copies, "memory transfer"))
          : "";
  return found->affected.finding(
      "launch_bound", "",
      fmt::format("{}{}: {}.",
                  feed.causes.launch_ns >= feed.causes.queued_ns - feed.lead_in_ns
                      ? "The host cannot launch kernels as fast as the device runs them"
                      : "The device loses time in starting many small kernels",
                  found->affected.where, found->cost),
      fmt::format("It launches {}, {} of them shorter than {}{}. Make them fewer and larger: a "
                  "bigger batch, torch.compile, {}a fused optimizer.{}",
                  found->rate_of(feed.launched_kernels, "kernel"),
                  format_percent(fraction(feed.short_kernels, feed.launched_kernels)),
                  format_duration(kShortKernelNs),
                  op_stands_out ? ", and the device waits most during " + brief(op->name) : "",
                  in_graphs ? "" : "device graphs (mode=\"reduce-overhead\"), ", on_copies));
}

std::optional<Finding> find_device_idle(std::span<const RankDigest> ranks) {
  const auto found = find_idle_case(ranks, &IdleCosts::rest);
  if (!found) return std::nullopt;
  const DeviceFeed& feed = found->feed;
  const IdleCauses& causes = feed.causes;
  const auto finding = [&](std::string phase, std::string_view meanwhile, std::string advice) {
    const SyncTotal* sync = find_rare_sync(feed);
    if (sync != nullptr && feed.long_sync_ns > feed.gap_phases.sum() / 2) {
      advice += fmt::format(
          " Without the wait in {} before it, the device would have work queued meanwhile.",
          brief(sync->name));
    }
    return found->affected.finding(
        "device_idle", std::move(phase),
        fmt::format("The device is idle {}{}: {}.", meanwhile, found->affected.where, found->cost),
        std::move(advice));
  };
  if (causes.unknown_ns > causes.host_ns + causes.launch_ns + causes.sync_ns) {
    return finding("", "between kernels whose launches the trace lacks",
                   feed.idle_ops.empty()
                       ? "Record ProfilerActivity.CPU too, to see what the host does meanwhile."
                       : fmt::format("Of the host's operators, {} overlaps that time most.",
                                     brief(feed.idle_ops.front().name)));
  }
  const double queued = fraction(causes.queued_ns - feed.lead_in_ns, feed.judged_ns);
  if (queued > idle_costs_of(*found->affected.worst).launch + found->affected.cost / 2) {
    return finding("", "although its next work has been launched",
                   "Check whether another process uses the device, or a stream waits for an event "
                   "from elsewhere.");
  }

  // Long gaps are what this finding is about, so they say where the host was.
  const auto phase =
      std::ranges::max_element(feed.gap_phases, {}, [](const auto& entry) { return entry.second; });
  const bool has_phase = phase != feed.gap_phases.end() && phase->first != kBuiltinNames[kOther];
  const std::string in_phase = has_phase ? fmt::format(" (mostly in `{}`)", phase->first) : "";
  Nanos outside_ns = feed.gap_phases.sum();
  for (const NamedTotal& op : feed.gap_ops) outside_ns -= op.total_ns;
  if (feed.gap_ops.empty() || outside_ns > feed.gap_phases.sum() / 2) {
    return finding(has_phase ? phase->first : "",
                   "while the host runs Python or waits outside operators" + in_phase,
                   "Move that work (logging, metrics, preparing a batch) off the training thread, "
                   "or do it after the step's kernels are launched. with_stack=True or a "
                   "record_function range shows which code it is.");
  }
  std::vector<std::string> ops;
  for (const NamedTotal& op : feed.gap_ops) {
    if (ops.size() == 3 || op.total_ns < feed.gap_ops.front().total_ns / 5) break;
    ops.push_back(brief(op.name));
  }
  return finding(has_phase ? phase->first : "",
                 fmt::format("while the host is in {}{}", fmt::join(ops, ", "), in_phase),
                 std::string(advise_on_host_op(feed.gap_ops.front().name)));
}

}  // namespace stepscope
