// Claims folders in a run directory. Only atomic mkdir and exclusive creation decide who gets
// which, so processes need not know of each other.
#pragma once

#include <optional>

#include "base/files.hpp"

namespace stepscope {

// Creates the folder and its marker file, or accepts them as they are. Throws Error.
void create_run_dir(const fs::path& run_dir);

struct AttemptDir {
  int rank = 0;
  fs::path path;
  File alive;  // locked
};

// Makes a new attempt's folder. A process with no rank takes the lowest that no living process
// has, so it is a restart of rank 0 unless it runs beside others. Throws Error.
AttemptDir claim_attempt(const fs::path& run_dir, std::optional<int> rank);

}  // namespace stepscope
