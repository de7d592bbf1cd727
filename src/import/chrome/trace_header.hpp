#pragma once

#include <string>

#include "import/chrome/trace_reader.hpp"

namespace stepscope {

// Adds a top-level member to `file`, and what it says about the job. Both arguments are strict
// JSON.
void add_trace_member(TraceFile& file, const std::string& key, std::string value);

}  // namespace stepscope
