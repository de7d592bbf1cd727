#pragma once

#include <set>

#include "import/chrome/trace_writer.hpp"

namespace stepscope {

// Writes the fetches of a loader's workers as tracks of their rank's process. A worker's track is
// its pid's, since two loaders may work at once.
class WorkerTracks {
 public:
  WorkerTracks(TraceWriter& trace, std::int64_t process) : trace_(trace), process_(process) {}

  static bool owns(const TraceEvent& event) {
    return event.category == kCategory || event.given_name.starts_with(kTrackName);
  }

  void add(int worker, std::int64_t pid, Nanos start_ns, Nanos duration_ns, std::int64_t samples) {
    if (start_ns < trace_.base_ns()) return;
    const TraceWriter::Track track{process_, kFirstThread + pid};
    if (named_.insert(pid).second) {
      trace_.name_thread(track, fmt::format("{}{} (pid {})", kTrackName, worker, pid));
    }
    trace_.span(track, kCategory, "fetch", start_ns, duration_ns,
                [&](JsonWriter& json) { json.key("samples").value(samples); });
  }

 private:
  static constexpr std::string_view kCategory = "loader";
  static constexpr std::string_view kTrackName = "loader worker ";
  static constexpr std::int64_t kFirstThread = std::int64_t{1} << 29;  // above any of Linux

  TraceWriter& trace_;
  std::int64_t process_;
  std::set<std::int64_t> named_;
};

}  // namespace stepscope
