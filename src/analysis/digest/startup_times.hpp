#pragma once

#include <map>
#include <optional>
#include <string>
#include <utility>

#include "import/run/recording.hpp"

namespace stepscope {

// A container that restarts may have the same host name and pid again, but not the same start.
bool in_one_process(const Recording& a, const Recording& b);

// How long each of a rank's attempts took to reach its first step. That counts from the process's
// start, or from the last step of the same process's attempt before.
class StartupTimes {
 public:
  // Attempts come in their order, and must outlive this. Nothing without steps or a known start.
  std::optional<Nanos> add(const Recording& attempt);

 private:
  using HostAndPid = std::pair<std::optional<std::string>, std::optional<std::string>>;

  std::map<HostAndPid, const Recording*> latest_;
};

}  // namespace stepscope
