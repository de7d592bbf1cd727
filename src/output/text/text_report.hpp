#pragma once

#include "analysis/report/report.hpp"
#include "output/text/text_layout.hpp"
#include "output/words/overview.hpp"

namespace stepscope {

// The verdict first. No list has more than `top` rows, unless that is 0. Without `top`, operators
// and kernels get as many of kDefaultTop rows as leave it one screen long, and the least of
// many findings may lose their advice.
void write_text_report(const Report& report, std::optional<std::size_t> top, TextLayout& layout);

// A table of all steps. Needs Detail::kSteps.
void write_text_steps(const Report& report, TextLayout& layout);

// The verdict, the state and the step time, in a few lines.
void write_text_summary(const Report& report, TextLayout& layout);

}  // namespace stepscope
