#include "analysis/digest/trace/placed_traces.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <utility>

#include "analysis/digest/trace/traced_rank.hpp"
#include "base/step_range.hpp"
#include "format/layout.hpp"

namespace stepscope {
namespace {

bool is_same_process(const TraceDigest& trace, const Facts& facts) {
  if (trace.exported_ranks > 0) return true;  // An export numbers its processes from 1.
  return trace.pid.empty() || trace.pid == facts.text(format::fact::kPid).value_or(trace.pid);
}

Nanos on_attempts_clock(Nanos time, const TraceDigest& trace, const Recording& attempt) {
  return trace.unix_ns(time) -
         std::clamp(attempt.facts.wall_offset(), -model::kMaxTimeNs, model::kMaxTimeNs);
}

std::vector<model::StepInterval> steps_during(const TraceDigest& trace, const Recording& attempt) {
  std::vector<model::StepInterval> steps;
  if (!trace.first_ns || !trace.last_ns) return steps;
  const Nanos first = on_attempts_clock(*trace.first_ns, trace, attempt);
  const Nanos last = on_attempts_clock(*trace.last_ns, trace, attempt);
  for (const model::StepInterval& step : attempt.steps) {
    if (step.start_ns >= last) break;
    if (step.end_ns() > first) steps.push_back(step);
  }
  return steps;
}

// What turns the trace's step numbers into the run's. Each of the trace's steps must hold the end
// of one of the run's, but for the empty step that a profiler opens just before it stops.
std::optional<std::int64_t> find_step_offset(const TraceDigest& trace, const Recording& attempt,
                                             std::span<const model::StepInterval> steps) {
  const auto ending_after = [&](Nanos time) {
    return std::ranges::upper_bound(steps, on_attempts_clock(time, trace, attempt), {},
                                    &model::StepInterval::end_ns);
  };
  std::map<std::int64_t, std::size_t> votes;
  for (const TraceStep& step : trace.steps) {
    const auto first = ending_after(step.start_ns);
    if (ending_after(step.start_ns + step.duration_ns) - first == 1)
      ++votes[first->step - step.step];
  }
  if (votes.size() != 1 || votes.begin()->second + 1 < trace.steps.size()) return std::nullopt;
  return votes.begin()->first;
}

void renumber_steps(TraceDigest& trace, std::int64_t offset) {
  for (TraceStep& step : trace.steps) step.step += offset;
  for (CollectiveSeries& series : trace.collectives) {
    for (CollectiveCall& call : series.calls) {
      if (call.step) *call.step += offset;
    }
  }
}

model::Steps with_profiled(const model::Steps& steps, StepRange range) {
  const auto open = [steps, range]() -> model::Stream<Step>::Reader {
    return
        [next = steps.begin(), is_first = true, marked = Step{}, range]() mutable -> const Step* {
          if (!std::exchange(is_first, false)) ++next;
          if (next == std::default_sentinel) return nullptr;
          if (!range.contains(next->step)) return &*next;
          marked = *next;
          marked.profiled = true;
          return &marked;
        };
  };
  return {steps.outline(), model::Stream<Step>(open)};
}

fs::path window_with(const Recording& attempt, std::int64_t step) {
  const auto found = std::ranges::find_if(attempt.windows, [&](const format::WindowRecord& window) {
    return window.first_step <= step && step <= window.last_step;
  });
  return found == attempt.windows.end() ? "" : format::window_path(attempt.dir, found->number);
}

}  // namespace

PlacedTraces::PlacedTraces(std::vector<JobFile> files) {
  for (JobFile& file : files) entries_.push_back({std::move(file)});
}

std::span<PlacedTraces::Entry> PlacedTraces::entries_of(int rank) {
  const auto rank_of = [](const Entry& entry) { return entry.file.rank; };
  return {std::ranges::lower_bound(entries_, rank, {}, rank_of),
          std::ranges::upper_bound(entries_, rank, {}, rank_of)};
}

void PlacedTraces::place(int rank, std::span<Recording> attempts) {
  for (Entry& entry : entries_of(rank)) {
    TraceDigest& trace = entry.file.digest;
    for (Recording& attempt : attempts) {
      if (entry.is_placed || !is_same_process(trace, attempt.facts)) continue;
      const std::vector<model::StepInterval> steps = steps_during(trace, attempt);
      if (steps.empty()) continue;
      entry.is_placed = true;
      entry.file.attempt = attempt.attempt;
      const StepRange range{steps.front().step, steps.back().step + 1};
      entry.copy_of = window_with(attempt, steps[(steps.size() - 1) / 2].step);
      if (!entry.copy_of.empty()) continue;
      attempt.steps = with_profiled(attempt.steps, range);
      if (trace.steps.empty()) continue;
      const auto offset = find_step_offset(trace, attempt, steps);
      if (!offset) {
        throw Error(fmt::format(
            "the steps of {} are not those of the run. Call the profiler's step() once after each "
            "update, or report on the run and the trace separately.",
            entry.file.path.string()));
      }
      renumber_steps(trace, *offset);
    }
  }
}

void PlacedTraces::check_placed(std::span<const int> ranks, const fs::path& run) const {
  for (const Entry& entry : entries_) {
    if (entry.is_placed || (!ranks.empty() && !std::ranges::binary_search(ranks, entry.file.rank)))
      continue;
    throw Error(fmt::format(
        "{} was not recorded by rank {} of {} while it took steps. Name one job's files, or "
        "compare two jobs with `stepscope diff`.",
        entry.file.path.string(), entry.file.rank, run.string()));
  }
}

void PlacedTraces::add_windows(RankDigest& rank) {
  for (Entry& entry : entries_of(rank.rank)) {
    if (!entry.is_placed ||
        std::ranges::count(rank.attempts, entry.file.attempt, &AttemptDigest::attempt) == 0) {
      continue;
    }
    if (entry.copy_of.empty()) {
      add_trace_file(rank, entry.file);
    } else {
      rank.warnings.push_back({Warning::Kind::kDuplicateTrace, entry.file.path, entry.copy_of});
    }
  }
}

}  // namespace stepscope
