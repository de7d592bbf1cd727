#include "analysis/digest/window_digest.hpp"

#include <utility>

#include "analysis/digest/digest.hpp"
#include "analysis/digest/trace/trace_digest.hpp"
#include "format/layout.hpp"

namespace stepscope {

void add_windows(RankDigest& rank, const Recording& recording) {
  for (const format::WindowRecord& record : recording.windows) {
    WindowDigest& window = rank.windows.emplace_back(
        WindowDigest{recording.attempt, recording.stage(), record.first_step, record.last_step,
                     record.complete != 0, std::string(to_string(record.engine)), record.pause_ns,
                     record.dropped_events});
    rank.dropped_events += record.dropped_events;
    if (record.dropped_events > 0) {
      rank.warnings.push_back({.kind = Warning::Kind::kWindowOverflow,
                               .count = static_cast<std::int64_t>(record.dropped_events),
                               .step = record.first_step});
    }
    const fs::path path = format::window_path(recording.dir, record.number);
    if (path_exists(path)) {
      window.trace = path;
    } else if (recording.state != State::kRunning) {
      rank.warnings.push_back({.kind = Warning::Kind::kWindowNotSaved, .step = record.first_step});
    }
  }
}

void add_window_trace(RankDigest& rank, WindowDigest& window, TraceDigest trace) {
  window.base_ns = trace.base_time_ns.value_or(0);
  rank.warnings.insert(rank.warnings.end(), trace.warnings.begin(), trace.warnings.end());
  // Device events come last in a file, so those that a cut took would look like idle time.
  if (trace.truncated) trace.forget_feed();
  if (rank.traces) {
    rank.traces->merge(trace);
  } else {
    rank.traces = std::make_shared<TraceDigest>(std::move(trace));
  }
}

}  // namespace stepscope
