#include <fmt/format.h>

#include <algorithm>

#include "report/export.hpp"
#include "report/step_json.hpp"
#include "trace/trace_writer.hpp"

namespace stepscope {
namespace {

constexpr std::string_view kCategory = "user_annotation";

Nanos wall_offset(const Recording& recording) {
  return recording.facts.number(format::fact::kWallOffset).value_or(0);
}

Nanos earliest_second(const Report& report) {
  Nanos earliest = std::numeric_limits<Nanos>::max();
  for (const auto& recordings : report.recordings) {
    for (const Recording& recording : recordings) {
      const auto see = [&](Nanos ns) {
        earliest = std::min(earliest, ns + wall_offset(recording));
      };
      if (!recording.steps.empty()) see(recording.steps.front().start_ns);
      for (const format::Span& span : recording.spans) see(span.start_ns);
    }
  }
  return earliest - earliest % kSecond;
}

// The number of the step that was in progress at a time.
std::optional<std::int64_t> step_at(const Recording& recording, Nanos ns) {
  const auto next = std::ranges::upper_bound(recording.steps, ns, {}, &Step::start_ns);
  if (next == recording.steps.begin()) return std::nullopt;
  const Step& step = *(next - 1);
  const bool unfinished = next == recording.steps.end() && ns >= step.start_ns + step.duration_ns;
  return step.step + (unfinished ? 1 : 0);
}

void write_attempt(TraceWriter& trace, int rank, const Recording& recording, StepRange range) {
  // Steps have a track of their own, because a phase may last longer than one.
  const TraceWriter::Track steps{rank + 1, 1 + 2 * std::int64_t{recording.attempt}};
  const TraceWriter::Track phases{steps.pid, steps.tid + 1};
  const std::string suffix =
      recording.attempt == 0 ? "" : fmt::format(", attempt {}", recording.attempt);
  trace.name_thread(steps, "steps" + suffix);
  trace.name_thread(phases, "phases" + suffix);

  const Nanos offset = wall_offset(recording);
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
}

}  // namespace

void write_chrome_trace(const Report& report, StepRange range, Output& output) {
  TraceWriter::write(output, earliest_second(report), {}, [&](TraceWriter& trace) {
    for (std::size_t i = 0; i < report.ranks.size(); ++i) {
      const RankDigest& rank = report.ranks[i];
      const std::string host = rank.latest().facts.text(format::fact::kHost).value_or("?");
      // Process 0 is the kernel's idle task to a trace viewer.
      trace.name_process(rank.rank + 1, fmt::format("rank {} ({})", rank.rank, host));
      for (const Recording& recording : report.recordings[i]) {
        write_attempt(trace, rank.rank, recording, range);
      }
    }
  });
}

}  // namespace stepscope
