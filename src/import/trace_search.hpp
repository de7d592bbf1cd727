// Finds the files in a folder that may be traces, and what their names say.
#pragma once

#include <optional>
#include <vector>

#include "base/files.hpp"

namespace stepscope {

// At any depth, sorted. Hidden entries and runs are passed over, and no folder is entered twice.
// Only reading a file to its end shows whether it is a trace.
std::vector<fs::path> search_traces(const fs::path& folder);

// Whether a profiler gives its traces such a name.
bool is_named_as_trace(const fs::path& file);

// From "rank3", "rank-3" or "rank_3" in the file's name, else in the nearest folder's that has
// it, else from the profiler_info_3.json that torch_npu leaves.
std::optional<int> rank_in_path(const fs::path& file);

}  // namespace stepscope
