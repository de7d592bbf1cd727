#include "analysis/digest/trace/trace_digest.hpp"

#include <fmt/format.h>

#include <future>

#include "analysis/digest/trace/collective_list.hpp"
#include "analysis/digest/trace/device_feed.hpp"
#include "analysis/digest/trace/trace_spans.hpp"
#include "analysis/digest/trace/trace_timeline.hpp"
#include "analysis/digest/trace/trace_totals.hpp"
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
    if (key == kExportedRunKey) digest.warnings.push_back({Warning::Kind::kExportOfRun, path});
    if (key == kExportedPartKey) digest.warnings.push_back({Warning::Kind::kExportOfSteps, path});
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
  using enum Warning::Kind;
  const auto warn_of = [&](Warning::Kind kind, std::int64_t count) {
    if (count > 0) digest.warnings.push_back({.kind = kind, .file = path, .count = count});
  };
  if (digest.truncated) digest.warnings.push_back({kTruncatedTrace, path});
  warn_of(kRepairedText, static_cast<std::int64_t>(digest.repairs));
  warn_of(kUntimedEvents, odd.untimed);
  warn_of(kUnpairedEvents, odd.unpaired);
  warn_of(kMisfiledOperators, odd.misfiled);
  warn_of(kEventsAtTimeZero, odd.at_zero);
  if (digest.exported_ranks > 1) warn_of(kExportOfRanks, digest.exported_ranks);
  if (!digest.device && !digest.lacks_device_events) warn_of(kNoDeviceEvents, odd.launches);
}

// Work that was skipped would look like idle time, or like communication that nothing hides.
void judge_skipped_events(const fs::path& path, const TraceSpans& spans, TraceDigest& digest) {
  const TraceSpans::Oddities& odd = spans.oddities;
  if (spans.skipped.total_ns > digest.judged_ns / 100) {
    digest.warnings.push_back(
        {Warning::Kind::kUnknownDeviceEvents, path, spans.skipped.category, spans.skipped.events});
  } else if (odd.untimed_on_device > odd.device_events / 100) {
    digest.warnings.push_back(
        {Warning::Kind::kUntimedDeviceEvents, path, "", odd.untimed_on_device});
  } else {
    return;
  }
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
