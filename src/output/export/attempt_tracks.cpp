#include "output/export/attempt_tracks.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <tuple>
#include <vector>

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

// The number of the step that was in progress at a time. It takes a pass over the steps.
std::int64_t step_at(const Recording& recording, Nanos ns) {
  std::int64_t number = StepRange{}.start;
  for (const Step& step : recording.steps) {
    if (step.start_ns > ns) return number;
    number = step.step;
  }
  const bool unfinished = !recording.steps.empty() && ns >= recording.steps.back().end_ns();
  return number + (unfinished ? 1 : 0);
}

// The times at which the step in progress was one of a range.
class RangeTimes {
 public:
  // The time before the first step belongs to a range without a start.
  explicit RangeTimes(StepRange range)
      : range_(range), begins_inside_(range.contains(StepRange{}.start)) {}

  // Takes the steps in order.
  void begin_step(std::int64_t step, Nanos start_ns) {
    if (range_.contains(step) == is_inside_after(borders_.size())) return;
    borders_.push_back(borders_.empty() ? start_ns : std::max(start_ns, borders_.back()));
  }

  bool contains(Nanos ns) const {
    return is_inside_after(
        static_cast<std::size_t>(std::ranges::upper_bound(borders_, ns) - borders_.begin()));
  }

 private:
  bool is_inside_after(std::size_t borders) const { return begins_inside_ == (borders % 2 == 0); }

  StepRange range_;
  bool begins_inside_;
  std::vector<Nanos> borders_;  // at which the job entered or left the range
};

// Calls visit(span) for the ring's spans, and for those kept with slow steps, which outlast the
// ring. One span may come more than once.
template <typename Visit>
void for_each_phase_span(const Recording& recording, Visit&& visit) {
  for (const model::PhaseSpan& span : recording.recent_spans) visit(span);
  if (!recording.steps.outline().has_evidence) return;
  for (const Step& step : recording.steps) {
    if (step.evidence) std::ranges::for_each(step.evidence->spans, visit);
  }
}

RangeTimes write_step_spans(TraceWriter& trace, TraceWriter::Track track,
                            const Recording& recording, StepRange range, Nanos offset) {
  RangeTimes times(range);
  for (const Step& step : recording.steps) {
    times.begin_step(step.step, step.start_ns);
    if (!range.contains(step.step)) continue;
    trace.span(track, kCategory, fmt::format("ProfilerStep#{}", step.step), step.start_ns + offset,
               step.duration_ns,
               [&](JsonWriter& json) { write_step_figures(json, recording, step); });
  }
  if (!recording.steps.empty())
    times.begin_step(recording.steps.back().step + 1, recording.steps.back().end_ns());
  return times;
}

void write_phase_spans(TraceWriter& trace, TraceWriter::Track track, const Recording& recording,
                       const RangeTimes& times, Nanos offset) {
  std::vector<model::PhaseSpan> spans;
  for_each_phase_span(recording, [&](const model::PhaseSpan& span) {
    if (times.contains(span.start_ns)) spans.push_back(span);
  });
  // Outer phases first, as viewers expect; the ring has them in the order in which they closed.
  std::ranges::sort(spans, {}, [](const model::PhaseSpan& span) {
    return std::tuple(span.start_ns, -span.duration_ns, span.name);
  });
  spans.erase(std::unique(spans.begin(), spans.end()), spans.end());
  for (const model::PhaseSpan& span : spans) {
    trace.span(track, kCategory, recording.names[span.name], span.start_ns + offset,
               span.duration_ns);
  }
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
                  const RangeTimes& times, Nanos shift) {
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
      if (thread.ops.empty() || is_saved(step_at(recording, thread.ops.front().start_ns - offset)))
        continue;
      const TraceWriter::Track track{process, kFirstThread + id};
      trace.name_thread(track, fmt::format("thread {} (open window)", id));
      Nanos last = pulse ? pulse->beat_ns + offset : 0;
      for (const format::SpilledOp& op : thread.ops)
        last = std::max({last, op.start_ns, op.end_ns});
      for (const format::SpilledOp& op : thread.ops) {
        if (!times.contains(op.start_ns - offset) || last >= format::kLargestNumber ||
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
  for_each_phase_span(recording, [&](const model::PhaseSpan& span) { see(span.start_ns); });
  for (const model::Fetch& fetch : recording.fetches) see(fetch.start_ns);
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
  const RangeTimes times = write_step_spans(trace, steps, recording, range, offset);
  write_phase_spans(trace, phases, recording, times, offset);
  if (recording.vitals && range.contains(recording.vitals->step))
    write_unfinished(trace, steps, recording, offset);
  write_spills(trace, steps.pid, recording, times, shift);
  WorkerTracks workers(trace, steps.pid);
  for (const model::Fetch& fetch : recording.fetches) {
    if (!times.contains(fetch.start_ns + fetch.duration_ns)) continue;
    workers.add(fetch.worker, fetch.pid, fetch.start_ns + offset, fetch.duration_ns, fetch.samples);
  }
}

}  // namespace stepscope
