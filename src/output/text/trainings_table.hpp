#pragma once

#include "analysis/report/report.hpp"
#include "output/text/text_layout.hpp"

namespace stepscope {

// The last `rows` trainings of a run side by side; nothing if there is only one.
void write_trainings_text(const Report& report, std::size_t rows, TextLayout& layout);

}  // namespace stepscope
