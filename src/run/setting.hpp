#pragma once

#include <string>
#include <utility>
#include <vector>

#include "record/recorder.hpp"
#include "run/placement.hpp"

namespace stepscope {

// What a recording runs on, beyond what the core can find out by itself.
struct Setting {
  Placement placement;
  std::vector<std::pair<std::string, std::string>> facts;
};

// Records the setting and the host's own facts. Neither the command line nor the environment is
// among them: they may hold secrets.
void write_setting(Recorder& recorder, const Setting& setting);

}  // namespace stepscope
