#include <fmt/format.h>

#include "analysis/digest.hpp"
#include "analysis/trace_digest.hpp"
#include "base/units.hpp"
#include "format/layout.hpp"

namespace stepscope {

void add_windows(RankDigest& rank, const Recording& recording) {
  for (const format::WindowRecord& record : recording.windows) {
    WindowDigest& window = rank.windows.emplace_back(
        WindowDigest{recording.attempt, recording.stage(), record.first_step, record.last_step,
                     record.complete != 0, std::string(to_string(record.engine)), record.pause_ns,
                     record.dropped_events});
    const std::string which = fmt::format("the window at step {}", record.first_step);
    rank.dropped_events += record.dropped_events;
    if (record.dropped_events > 0) {
      rank.warnings.push_back(
          fmt::format("{} outgrew its buffers and dropped {}, so its operators are not all "
                      "counted. Raise max_events.",
                      which, counted(static_cast<std::int64_t>(record.dropped_events), "event")));
    }
    const fs::path path = format::window_path(recording.dir, record.number);
    if (path_exists(path)) {
      window.trace = path;
    } else if (recording.state != State::kRunning) {
      rank.warnings.push_back(which + " did not reach the disk");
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
