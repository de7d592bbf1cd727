#pragma once

#include "analysis/report/report.hpp"
#include "output/words/lines.hpp"

namespace stepscope {

// The peaks of the fullest host and device, and their trends.
void add_memory_lines(const Report& report, Lines& lines);

}  // namespace stepscope
