#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "import/chrome/trace_writer.hpp"

namespace stepscope {

// Copies the events of one rank's files into a trace that others share. Ranks on different hosts
// have the same process ids, and all have the same flow ids, so both are given anew.
class RankCopier {
 public:
  // `next_pid` is the first that no process of the trace has, and is kept so.
  RankCopier(TraceWriter& trace, int rank, std::int64_t& next_pid)
      : trace_(trace), rank_(rank), next_pid_(next_pid) {}

  // The events that follow are of another file, whose times count from `base_ns`.
  void begin_file(Nanos base_ns);
  void copy(const TraceEvent& event);

  // Names the processes that had events: "rank 3: python (GPU 0)".
  void finish();

 private:
  struct Process {
    std::int64_t pid = 0;
    std::string name, label;
    bool has_events = false;
  };

  Process& process_of(std::string_view pid);

  TraceWriter& trace_;
  int rank_;
  std::int64_t& next_pid_;
  std::map<std::string, Process, std::less<>> processes_;
  std::uint64_t flow_salt_ = 0;
  std::uint64_t files_ = 0;
  Nanos shift_ns_ = 0;
  fmt::memory_buffer text_;
};

}  // namespace stepscope
