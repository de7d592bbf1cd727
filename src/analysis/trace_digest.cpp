#include "analysis/trace_digest.hpp"

#include <fmt/format.h>

#include <future>

#include "analysis/collective_list.hpp"
#include "analysis/device_feed.hpp"
#include "analysis/trace_spans.hpp"
#include "analysis/trace_timeline.hpp"
#include "analysis/trace_totals.hpp"
#include "base/units.hpp"

namespace stepscope {
namespace {

void describe_job(const fs::path& path, TraceFile file, TraceDigest& digest) {
  digest.rank = file.rank;
  digest.world_size = file.world_size;
  digest.base_time_ns = file.base_time_ns;
  digest.host = std::move(file.host);
  digest.backend = std::move(file.backend);
  digest.device_models = std::move(file.devices);
  digest.truncated = file.truncated;
  digest.repairs = file.repairs;
  for (const auto& [key, value] : file.members) {
    if (key == kExportedRanksKey) digest.exported_ranks = parse_integer<int>(value).value_or(0);
    if (key == kExportedRunKey) {
      digest.warnings.push_back(
          fmt::format("{}: it is an export of a run, and the run's phases are not read back from "
                      "it. Name the run.",
                      path.string()));
    }
    if (key != kExportedPartKey) continue;
    digest.warnings.push_back(fmt::format(
        "{}: it was cut from a longer trace. Where the device was still at an earlier step's work, "
        "it now looks idle.",
        path.string()));
  }
}

void add_host_phases(const std::vector<Stretch>& timeline, TraceDigest& digest) {
  PhaseSums all;
  for (const Stretch& stretch : timeline) all.add(stretch.phase, stretch.end - stretch.start);
  digest.phases = all.named();
  digest.judged_ns = digest.phases.sum();

  auto stretch = timeline.begin();
  for (std::size_t index = 0; index < digest.steps.size(); ++index) {
    PhaseSums phases;
    Nanos rest_ns = digest.steps[index].duration_ns;  // what an overlapping step took away
    for (; stretch != timeline.end() && stretch->step == index; ++stretch) {
      phases.add(stretch->phase, stretch->end - stretch->start);
      rest_ns -= stretch->end - stretch->start;
    }
    phases.add(kOther, rest_ns);
    digest.steps[index].phases = phases.named();
  }
}

// All that needs to know which step and phase a time belongs to.
void add_timed_figures(const TraceSpans& spans, TraceDigest& digest) {
  const std::vector<Stretch> timeline = build_timeline(spans);
  add_host_phases(timeline, digest);

  CollectiveList collectives(spans);
  TimelineCursor stretches(timeline);
  for (SpanLog::Cursor gloo(spans.gloo); !gloo.done(); gloo.advance()) {
    collectives.add(gloo.span(), 0, stretches.at(gloo.span().start));
  }
  replay_device_feed(spans, timeline, collectives, digest);
  digest.collectives = collectives.take();
}

void add_memory_peaks(const TraceSpans& spans, TraceDigest& digest) {
  for (const auto& [device, peak] : spans.memory) {
    digest.memory_peaks.emplace_back(peak).device = torch_device_name(device.first, device.second);
  }
  std::ranges::sort(digest.memory_peaks, {}, &MemoryPeak::device);
}

void add_trace_warnings(const fs::path& path, const TraceSpans::Oddities& odd,
                        TraceDigest& digest) {
  const auto warn_if = [&](bool condition, std::string_view text) {
    if (condition) digest.warnings.push_back(fmt::format("{}: {}", path.string(), text));
  };
  warn_if(
      digest.truncated,
      "the file is truncated, as a killed job leaves it. The events before the cut are reported.");
  warn_if(digest.repairs > 0,
          fmt::format("{} of text that was not valid UTF-8 or JSON. No event was lost.",
                      counted(static_cast<std::int64_t>(digest.repairs), "repair")));
  warn_if(odd.untimed > 0,
          fmt::format("left out {} whose start or duration is missing, negative or out of range.",
                      counted(odd.untimed, "event")));
  warn_if(odd.unpaired > 0, fmt::format("left out {} without the other half of a begin/end pair.",
                                        counted(odd.unpaired, "event")));
  warn_if(odd.misfiled > 0,
          fmt::format("left out {} whose category (\"cat\") is unknown. Expected \"cpu_op\".",
                      counted(odd.misfiled, "operator")));
  warn_if(odd.at_zero > 0,
          fmt::format("the profiler gave {} the time 0, far from all others. The device's span and "
                      "idle time may be too long.",
                      counted(odd.at_zero, "event")));
  warn_if(digest.exported_ranks > 1,
          fmt::format("it is an export of {} ranks, which count as one here. Name what it was made "
                      "from to see them apart.",
                      digest.exported_ranks));
  warn_if(odd.launches > 0 && !digest.device && !digest.lacks_device_events,
          fmt::format("{}: the host launched work, but the trace has no kernel or copy. Check "
                      "that the profiler may trace the device, and that no other tool is doing so.",
                      kDeviceDataMissing));
}

// Work that was skipped would look like idle time, or like communication that nothing hides.
void judge_skipped_events(const fs::path& path, const TraceSpans& spans, TraceDigest& digest) {
  const TraceSpans::Oddities& odd = spans.oddities;
  std::string cause;
  if (spans.skipped.total_ns > digest.judged_ns / 100) {
    cause = fmt::format(
        "left out {} that may be a device's work, since the category \"{}\" is unknown. If they "
        "are kernels, change their \"cat\" to \"kernel\".",
        counted(spans.skipped.events, "event"), spans.skipped.category);
  } else if (odd.untimed_on_device > odd.device_events / 100) {
    cause = fmt::format("the trace has no valid start and end for {}. Record it again.",
                        counted(odd.untimed_on_device, "device event"));
  } else {
    return;
  }
  digest.warnings.push_back(fmt::format("{}: {}: {}", path.string(), kDeviceDataMissing, cause));
  digest.lacks_device_events = true;
  digest.forget_feed();
}

}  // namespace

Nanos TraceDigest::startup_ns() const {
  Nanos ns = 0;
  for (const NamedTotal& cost : startup) add_saturating(ns, cost.total_ns);
  return ns;
}

double TraceDigest::share_of_op(std::string_view name) const {
  const auto op = std::ranges::find(judged_ops, name, &NamedTotal::name);
  return op == judged_ops.end() ? 0 : fraction(op->total_ns, judged_ns);
}

void TraceDigest::forget_feed() {
  feed.reset();
  steady_feed.reset();
  startup.clear();
}

Nanos TraceDigest::unix_ns(Nanos time) const {
  const auto held = [](Nanos ns, Nanos limit) { return std::clamp(ns, -limit, limit); };
  return held(held(time, kTraceHorizonNs) + held(base_time_ns.value_or(0), kTraceHorizonNs),
              kTraceHorizonNs / 2);
}

TraceDigest digest_trace(const fs::path& path, const ReadOptions& options) {
  TraceSpans spans;
  TraceDigest digest;
  describe_job(path,
               read_trace(
                   path, [&](const TraceEvent& event) { spans.add(event); }, options),
               digest);
  spans.seal();
  digest.first_ns = spans.first_ns;
  digest.last_ns = spans.last_ns;
  digest.steps = spans.steps;
  digest.pid = spans.host_pid;
  digest.has_stacks = spans.has_stacks;

  // Given both policies, std::async defers the task if it cannot start a thread.
  const auto policy =
      options.threads > 1 ? std::launch::async | std::launch::deferred : std::launch::deferred;
  auto totals =
      std::async(policy, [&] { return std::pair(total_ops(spans), total_device(spans)); });
  add_timed_figures(spans, digest);
  auto [ops, device] = totals.get();

  digest.op_calls = ops.calls;
  digest.ops = std::move(ops.ops);
  digest.judged_ops = std::move(ops.judged_ops);
  for (std::size_t step = 0; step < digest.steps.size(); ++step) {
    digest.steps[step].op_calls = ops.calls_by_step[step];
  }
  digest.device = std::move(device);
  add_memory_peaks(spans, digest);
  judge_skipped_events(path, spans, digest);
  add_trace_warnings(path, spans.oddities, digest);
  return digest;
}

}  // namespace stepscope
