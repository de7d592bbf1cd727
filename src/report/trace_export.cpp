#include <fmt/format.h>

#include <algorithm>

#include "analysis/collective_match.hpp"
#include "analysis/trace_vocabulary.hpp"
#include "base/host.hpp"
#include "format/layout.hpp"
#include "format/spill_file.hpp"
#include "report/export.hpp"
#include "report/rank_copier.hpp"
#include "report/step_cut.hpp"
#include "report/step_json.hpp"
#include "trace/trace_writer.hpp"
#include "trace/worker_tracks.hpp"

namespace stepscope {
namespace {

constexpr std::string_view kCategory = "user_annotation";

Nanos wall_offset(const Recording& recording) {
  return recording.facts.number(format::fact::kWallOffset).value_or(0);
}

// Of an attempt that is in the middle of a step, or was when it ended.
std::optional<format::Pulse> last_pulse(const Recording& recording) {
  if (!recording.vitals || recording.state == State::kFinished) return std::nullopt;
  const auto& pulse = recording.vitals->pulse;
  // A running job may have ended that step since.
  const bool ended =
      pulse && !recording.steps.empty() && recording.steps.back().step == recording.vitals->step;
  return ended ? std::nullopt : pulse;
}

// Well before every event. Times that count from the epoch would be too long for a viewer's
// doubles.
Nanos choose_base(const Report& report, std::span<const Nanos> shifts) {
  std::optional<Nanos> earliest;
  for (std::size_t i = 0; i < report.ranks.size(); ++i) {
    const auto see = [&](Nanos ns) {
      earliest = std::min(earliest.value_or(ns + shifts[i]), ns + shifts[i]);
    };
    const TraceDigest* trace = report.ranks[i].traces.get();
    if (trace != nullptr && trace->first_ns) see(trace->unix_ns(*trace->first_ns));
    if (report.is_traced()) continue;
    for (const Recording& recording : report.recordings[i]) {
      const Nanos offset = wall_offset(recording);
      if (!recording.steps.empty()) see(recording.steps.front().start_ns + offset);
      for (const format::Span& span : recording.spans) see(span.start_ns + offset);
      if (!recording.fetches.empty()) see(recording.fetches.front().start_ns + offset);
      if (const auto pulse = last_pulse(recording)) see(pulse->step_start_ns + offset);
    }
  }
  // A digest does not know of the profiler's own events, which come a little earlier.
  const Nanos first = earliest.value_or(0);
  return std::max(first - first % kSecond - 60 * kSecond, std::min<Nanos>(first, 0));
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
  const Nanos offset = wall_offset(recording);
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

void write_attempt(TraceWriter& trace, int rank, const Recording& recording, StepRange range,
                   Nanos shift) {
  // Steps have a track of their own, because a phase may last longer than one.
  const TraceWriter::Track steps{rank + 1, 1 + 2 * std::int64_t{recording.attempt}};
  const TraceWriter::Track phases{steps.pid, steps.tid + 1};
  const std::string suffix =
      recording.attempt == 0 ? "" : fmt::format(", attempt {}", recording.attempt);
  trace.name_thread(steps, "steps" + suffix);
  trace.name_thread(phases, "phases" + suffix);

  const Nanos offset = wall_offset(recording) + shift;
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

// Streams the chosen events of ranks' files.
class WindowReader {
 public:
  WindowReader(const Report& report, StepRange range, const Progress& progress) : range_(range) {
    for (const RankDigest& rank : report.ranks) {
      for (const WindowDigest& window : rank.windows) {
        if (is_wanted(window)) total_ += size_of(window) * (cuts() ? 2 : 1);
      }
    }
    options_.threads = usable_cores();
    if (progress) {
      options_.progress = [this, &progress](std::uint64_t done, std::uint64_t /*size*/) {
        progress(done_ + done, total_);
      };
    }
  }
  WindowReader(const WindowReader&) = delete;
  WindowReader& operator=(const WindowReader&) = delete;

  bool cuts() const { return range_.start != StepRange{}.start || range_.end != StepRange{}.end; }

  bool is_wanted(const WindowDigest& window) const {
    return window.base_ns && (!cuts() || (window.first_step && window.first_step < range_.end &&
                                          window.last_step >= range_.start));
  }

  void read(const RankDigest& rank, const WindowDigest& window, const EventHandler& handle) {
    std::optional<StepCut> cut;
    if (cuts()) {
      cut.emplace(window, *rank.traces, range_, options_);
      done_ += size_of(window);
    }
    read_trace(
        window.trace,
        [&](const TraceEvent& event) {
          if (!cut || cut->keeps(event)) handle(event);
        },
        options_);
    done_ += size_of(window);
  }

 private:
  static std::uint64_t size_of(const WindowDigest& window) { return fs::file_size(window.trace); }

  StepRange range_;
  ReadOptions options_;
  std::uint64_t done_ = 0;
  std::uint64_t total_ = 0;
};

// One rank's files keep their events as they are, and their header, so that any tool which read
// them reads this.
void write_one_rank(const RankDigest& rank, WindowReader& reader, Output& output) {
  std::vector<WindowDigest> windows = rank.windows;
  std::erase_if(windows, [&](const WindowDigest& window) { return !reader.is_wanted(window); });
  // A header may follow the events, so it takes a pass of its own.
  TraceWriter::Header header =
      read_trace(windows.at(0).trace, [](const TraceEvent&) {}, {.threads = usable_cores()})
          .members;
  header.emplace_back(kExportedRanksKey, std::to_string(std::max(rank.traces->exported_ranks, 1)));
  if (reader.cuts()) header.emplace_back(kExportedPartKey, "true");
  if (!rank.traces->rank)
    header.emplace_back("distributedInfo", fmt::format(R"({{"rank": {}}})", rank.rank));
  TraceWriter::write(output, rank.traces->base_time_ns.value_or(0), header,
                     [&](TraceWriter& trace) {
                       for (const WindowDigest& window : windows) {
                         reader.read(rank, window, [&](const TraceEvent& event) {
                           trace.copy(event, window.base_ns.value_or(0));
                         });
                       }
                     });
}

void copy_windows(const RankDigest& rank, Nanos shift, WindowReader& reader, RankCopier copier) {
  for (const WindowDigest& window : rank.windows) {
    if (!reader.is_wanted(window)) continue;
    copier.begin_file(window.base_ns.value_or(0) + shift);
    reader.read(rank, window, [&](const TraceEvent& event) {
      // A run's steps and fetches have tracks of their own, and a reader would count them twice.
      const bool is_written = step_number(event.name) || WorkerTracks::owns(event);
      if (rank.is_traced || !is_written) copier.copy(event);
    });
  }
  copier.finish();
}

}  // namespace

std::vector<Nanos> write_chrome_trace(const Report& report, StepRange range, Output& output,
                                      const Progress& progress) {
  std::vector<Nanos> shifts =
      find_clock_shifts(match_collectives(report.ranks), report.ranks.size());
  WindowReader reader(report, range, progress);
  if (report.is_traced() && report.ranks.size() == 1) {
    write_one_rank(report.ranks.front(), reader, output);
    return shifts;
  }
  TraceWriter::Header header = {
      {std::string(kExportedRanksKey), std::to_string(report.ranks.size())}};
  if (!report.is_traced()) header.emplace_back(kExportedRunKey, "true");
  // Process 0 is the kernel's idle task to a trace viewer, and a run's rank R is process R + 1.
  std::int64_t next_pid = report.is_traced() ? 1 : report.ranks.back().rank + 2;
  TraceWriter::write(output, choose_base(report, shifts), header, [&](TraceWriter& trace) {
    for (std::size_t i = 0; i < report.ranks.size(); ++i) {
      const RankDigest& rank = report.ranks[i];
      if (!rank.is_traced) {
        const std::string host = rank.latest().facts.text(format::fact::kHost).value_or("?");
        trace.name_process(rank.rank + 1, fmt::format("rank {} ({})", rank.rank, host));
        for (const Recording& recording : report.recordings[i])
          write_attempt(trace, rank.rank, recording, range, shifts[i]);
      }
      copy_windows(rank, shifts[i], reader, RankCopier(trace, rank.rank, next_pid));
    }
  });
  return shifts;
}

}  // namespace stepscope
