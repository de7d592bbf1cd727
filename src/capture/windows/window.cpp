#include "capture/windows/window.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>

#include "base/units.hpp"
#include "import/chrome/worker_tracks.hpp"

namespace stepscope {

std::string describe_drop(const Window& window) {
  return fmt::format(
      "the window at step {} outgrew its buffers and dropped {}. Record fewer steps at a time, or "
      "raise max_events in engine_options.",
      window.first_step,
      counted(static_cast<std::int64_t>(window.capture->dropped_events()), "event"));
}

Capture::Header header_of(const Window& window) {
  Capture::Header whole = window.capture->header();
  TraceWriter::Header& header = whole.members;
  // What the engine knows of the process group is more than we do.
  const auto is_rank = [](const auto& member) { return member.first == "distributedInfo"; };
  const bool knows_rank = std::ranges::any_of(header, is_rank);
  for (const auto& member : window.metadata) {
    if (!knows_rank || !is_rank(member)) header.push_back(member);
  }
  if (!window.complete) header.emplace_back("incomplete", "true");
  if (const std::uint64_t dropped = window.capture->dropped_events(); dropped > 0) {
    header.emplace_back("dropped_events", std::to_string(dropped));
  }
  return whole;
}

Capture::Written write_trace(const Window& window, Output& output) {
  const Capture::Header header = header_of(window);
  Capture::Written written;
  TraceWriter::write(output, header.base_ns, header.members, [&](TraceWriter& trace) {
    written = window.capture->write_events(trace);
    // They have a track of their own, since they do not nest with torch's ranges. No thread of
    // Linux has this id.
    const TraceWriter::Track track{::getpid(), std::int64_t{1} << 30};
    if (!window.phases.empty()) trace.name_thread(track, "phases");
    for (const Window::Phase& phase : window.phases) {
      trace.span(track, "phase", phase.name, phase.start_ns, phase.duration_ns,
                 [](JsonWriter& /*no_arguments*/) {});
    }
    WorkerTracks workers(trace, ::getpid());
    for (const format::Fetch& fetch : window.fetches) {
      workers.add(fetch.worker, fetch.pid, fetch.start_ns, fetch.duration_ns, fetch.samples);
    }
  });
  return written;
}

std::pair<std::string, std::string> rank_metadata(int rank, int world_size) {
  return {"distributedInfo", fmt::format(R"({{"rank": {}, "world_size": {}}})", rank, world_size)};
}

}  // namespace stepscope
