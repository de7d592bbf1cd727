// From the paths that a user names to the ranks' folders.
#pragma once

#include <vector>

#include "format/layout.hpp"

namespace stepscope {

struct Sources {
  std::vector<fs::path> paths;
  std::vector<format::NumberedPath> ranks;  // by rising rank
};

// A path is a run, one rank's folder, or a folder of runs, of which the latest is taken. With no
// path: $STEPSCOPE_DIR, else the latest in stepscope-runs/. Throws Error if a path is none of
// these, or if two of them hold the same rank.
Sources find_sources(std::vector<fs::path> paths);

}  // namespace stepscope
