#pragma once

#include <string>
#include <utility>
#include <vector>

#include "capture/record/recorder.hpp"
#include "capture/session/placement.hpp"

namespace stepscope {

// What a recording runs on, beyond what the core can find out by itself.
struct ProcessInfo {
  Placement placement;
  std::vector<std::pair<std::string, std::string>> facts;
};

// Records the process and the host's own facts. Neither the command line nor the environment is
// among them: they may hold secrets.
void write_process_info(Recorder& recorder, const ProcessInfo& process);

}  // namespace stepscope
