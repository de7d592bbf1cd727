#pragma once

#include "analysis/report/report.hpp"
#include "base/output.hpp"

namespace stepscope {

// What read_status() has found.
void write_json_status(const Report& report, bool on_one_line, Output& output);

}  // namespace stepscope
