#pragma once

#include "base/files.hpp"
#include "format/recording.hpp"

namespace stepscope::format {

// Fills in a recording's names, facts, steps and figures from an attempt's segments.
void read_step_log(const fs::path& attempt_dir, Recording& recording);

}  // namespace stepscope::format
