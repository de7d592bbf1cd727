#pragma once

#include <string>
#include <vector>

#include "capture/windows/engine.hpp"

namespace stepscope {

// A window that has closed.
struct Window {
  struct Phase {
    std::string name;
    Nanos start_ns;  // Unix time
    Nanos duration_ns;
  };

  std::shared_ptr<const Capture> capture;
  Engine::Traits engine;
  std::int64_t first_step = 0;
  std::int64_t last_step = 0;
  bool complete = true;
  Nanos opened_ns = 0;  // monotonic
  Nanos pause_ns = 0;   // that opening and closing it took
  TraceWriter::Header metadata = {};
  std::vector<Phase> phases = {};           // of the run that it is part of
  std::vector<format::Fetch> fetches = {};  // the same; in Unix time
};

// The warning for a window that outgrew its buffers.
std::string describe_drop(const Window& window);

// The capture's, with the window's metadata. Throws Error.
Capture::Header header_of(const Window& window);

// The whole trace. Throws Error.
Capture::Written write_trace(const Window& window, Output& output);

// "distributedInfo", as readers of traces expect it.
std::pair<std::string, std::string> rank_metadata(int rank, int world_size);

}  // namespace stepscope
