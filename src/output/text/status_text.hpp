// What read_status() has found.
#pragma once

#include "analysis/report/report.hpp"
#include "output/text/text_layout.hpp"

namespace stepscope {

// With more than `top` ranks, those that do the same share a line.
void write_text_status(const Report& report, std::size_t top, TextLayout& layout);

}  // namespace stepscope
