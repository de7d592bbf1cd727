#pragma once

#include <limits>

#include "base/files.hpp"
#include "format/recording.hpp"

namespace stepscope::format {

// Fills in a recording's names, facts, steps and figures from an attempt's segments.
void read_step_log(const fs::path& attempt_dir, Recording& recording,
                   int last_segments = std::numeric_limits<int>::max());

// Warns if the log ends before the step that the status page names. Call it once both are read.
void check_log_end(Recording& recording);

// Only the names and facts with which the log begins.
void read_log_head(const fs::path& attempt_dir, Recording& recording);

}  // namespace stepscope::format
