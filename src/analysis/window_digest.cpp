#include <fmt/format.h>

#include "analysis/digest.hpp"
#include "analysis/trace_digest.hpp"
#include "base/units.hpp"
#include "format/layout.hpp"
#include "stepscope/error.hpp"

namespace stepscope {

void add_windows(RankDigest& rank, const Recording& recording) {
  for (const format::WindowRecord& record : recording.windows) {
    WindowDigest& window = rank.windows.emplace_back(
        WindowDigest{recording.attempt, recording.stage(), record.first_step, record.last_step,
                     record.complete != 0, std::string(to_string(record.engine)), record.pause_ns,
                     record.dropped_events});
    const std::string which = fmt::format("the window at step {}", window.first_step);
    rank.dropped_events += window.dropped_events;
    if (window.dropped_events > 0) {
      rank.warnings.push_back(
          fmt::format("{} outgrew its buffers and dropped {}, so its operators are not all "
                      "counted. Raise max_events.",
                      which, counted(static_cast<std::int64_t>(window.dropped_events), "event")));
    }
    const fs::path path = format::window_path(recording.dir, record.number);
    if (!path_exists(path)) {
      if (recording.state != State::kRunning)
        rank.warnings.push_back(which + " did not reach the disk");
      continue;
    }
    window.trace = path;
    try {
      TraceDigest trace = digest_trace(path);
      rank.warnings.insert(rank.warnings.end(), trace.warnings.begin(), trace.warnings.end());
      if (rank.traces) {
        rank.traces->merge(trace);
      } else {
        rank.traces = std::make_shared<TraceDigest>(std::move(trace));
      }
    } catch (const Error& error) {
      rank.warnings.push_back(fmt::format("{} is left out: {}", which, error.what()));
    }
  }
}

}  // namespace stepscope
