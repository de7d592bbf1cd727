#include "output/export/attempt_tracks.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "format/layout.hpp"
#include "format/spill_file.hpp"
#include "import/chrome/worker_tracks.hpp"
#include "output/json/step_json.hpp"

namespace stepscope {
namespace {

constexpr std::string_view kCategory = "user_annotation";

// Of an attempt that is in the middle of a step, or was when it ended.
std::optional<format::Pulse> last_pulse(const Recording& recording) {
  if (!recording.vitals || recording.state == State::kFinished) return std::nullopt;
  const auto& pulse = recording.vitals->pulse;
  // A running job may have ended that step since.
  const bool ended =
      pulse && !recording.steps.empty() && recording.steps.back().step == recording.vitals->step;
  return ended ? std::nullopt : pulse;
}

// The number of the step that was in progress at a time.
std::optional<std::int64_t> step_at(const Recording& recording, Nanos ns) {
  const auto next = std::ranges::upper_bound(recording.steps, ns, {}, &Step::start_ns);
  if (next == recording.steps.begin()) return std::nullopt;
  const Step& step = *(next - 1);
  const bool unfinished = next == recording.steps.end() && ns >= step.start_ns + step.duration_ns;
  return step.step + (unfinished ? 1 : 0);
}

// The step that has not ended, and its open phase since the training thread last moved.
void write_unfinished(TraceWriter& trace, TraceWriter::Track steps, const Recording& recording,
                      Nanos offset) {
  const auto pulse = last_pulse(recording);
  if (!pulse || !recording.vitals) return;
  const Vitals& vitals = *recording.vitals;
  const auto write = [&](TraceWriter::Track track, std::string_view name, Nanos start) {
    trace.span(track, kCategory, name, start + offset, std::max<Nanos>(pulse->beat_ns - start, 1),
               [&](JsonWriter& json) {
                 json.key("unfinished").value(to_string(recording.state));
                 if (vitals.stall) json.key("stack").values(vitals.stall->stacks);
               });
  };
  write(steps, fmt::format("step {} (unfinished)", vitals.step), pulse->step_start_ns);
  // An exception has closed its phases.
  if (recording.state != State::kFailed && vitals.phase && *vitals.phase != kBuiltinNames[kOther]) {
    write({steps.pid, steps.tid + 1}, *vitals.phase, pulse->moved_ns);
  }
}

// The operators of windows that were never saved. Those that had not ended last until the end.
void write_spills(TraceWriter& trace, std::int64_t process, const Recording& recording,
                  StepRange range, Nanos shift) {
  constexpr std::int64_t kFirstThread = std::int64_t{1} << 28;  // above the tracks of attempts
  const auto pulse = last_pulse(recording);
  const Nanos offset = recording.facts.wall_offset();
  const auto is_saved = [&](std::int64_t step) {
    return std::ranges::any_of(recording.windows, [&](const format::WindowRecord& window) {
      return window.first_step <= step && step <= window.last_step &&
             path_exists(format::window_path(recording.dir, window.number));
    });
  };
  for (const auto& file : format::list_numbered(recording.dir, format::kSpillPrefix)) {
    for (const auto& [id, thread] : format::read_spill(file.path)) {
      const auto step_of = [&](const format::SpilledOp& op) {
        return step_at(recording, op.start_ns - offset).value_or(StepRange{}.start);
      };
      if (thread.ops.empty() || is_saved(step_of(thread.ops.front()))) continue;
      const TraceWriter::Track track{process, kFirstThread + id};
      trace.name_thread(track, fmt::format("thread {} (open window)", id));
      Nanos last = pulse ? pulse->beat_ns + offset : 0;
      for (const format::SpilledOp& op : thread.ops)
        last = std::max({last, op.start_ns, op.end_ns});
      for (const format::SpilledOp& op : thread.ops) {
        if (!range.contains(step_of(op)) || last >= format::kLargestNumber ||
            op.start_ns + shift < trace.base_ns())
          continue;
        trace.span(track, op.is_users != 0 ? kCategory : "cpu_op", thread.texts[op.name],
                   op.start_ns + shift, (op.end_ns != 0 ? op.end_ns : last) - op.start_ns);
      }
    }
  }
}

}  // namespace

std::optional<Nanos> earliest_time(const Recording& recording) {
  std::optional<Nanos> earliest;
  const auto see = [&](Nanos ns) { earliest = std::min(earliest.value_or(ns), ns); };
  if (!recording.steps.empty()) see(recording.steps.front().start_ns);
  for (const format::Span& span : recording.spans) see(span.start_ns);
  for (const format::Fetch& fetch : recording.fetches) see(fetch.start_ns);
  if (const auto pulse = last_pulse(recording)) see(pulse->step_start_ns);
  return earliest ? std::optional(*earliest + recording.facts.wall_offset()) : std::nullopt;
}

void write_attempt_tracks(TraceWriter& trace, int rank, const Recording& recording, StepRange range,
                          Nanos shift) {
  // Steps have a track of their own, because a phase may last longer than one.
  const TraceWriter::Track steps{rank + 1, 1 + 2 * std::int64_t{recording.attempt}};
  const TraceWriter::Track phases{steps.pid, steps.tid + 1};
  const std::string suffix =
      recording.attempt == 0 ? "" : fmt::format(", attempt {}", recording.attempt);
  trace.name_thread(steps, "steps" + suffix);
  trace.name_thread(phases, "phases" + suffix);

  const Nanos offset = recording.facts.wall_offset() + shift;
  for (const Step& step : recording.steps) {
    if (!range.contains(step.step)) continue;
    trace.span(steps, kCategory, fmt::format("ProfilerStep#{}", step.step), step.start_ns + offset,
               step.duration_ns,
               [&](JsonWriter& json) { write_step_figures(json, recording, step); });
  }
  // Outer phases first, as viewers expect; the ring has them in the order in which they closed.
  std::vector<format::Span> spans = recording.spans;
  std::ranges::sort(spans, {}, [](const format::Span& span) {
    return std::pair(span.start_ns, -span.time.ns());
  });
  for (const format::Span& span : spans) {
    if (!range.contains(step_at(recording, span.start_ns).value_or(StepRange{}.start))) continue;
    trace.span(phases, kCategory, recording.names[span.time.name()], span.start_ns + offset,
               span.time.ns());
  }
  if (recording.vitals && range.contains(recording.vitals->step))
    write_unfinished(trace, steps, recording, offset);
  write_spills(trace, steps.pid, recording, range, shift);
  WorkerTracks workers(trace, steps.pid);
  for (const format::Fetch& fetch : recording.fetches) {
    const Nanos end = fetch.start_ns + fetch.duration_ns;
    if (!range.contains(step_at(recording, end).value_or(StepRange{}.start))) continue;
    workers.add(fetch.worker, fetch.pid, fetch.start_ns + offset, fetch.duration_ns, fetch.samples);
  }
}

}  // namespace stepscope
