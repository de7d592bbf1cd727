#pragma once

#include "analysis/report.hpp"
#include "report/text_layout.hpp"

namespace stepscope {

inline constexpr std::size_t kDefaultTop = 10;

// One screen, verdict first. No list has more than `top` rows, unless that is 0.
void write_text_report(const Report& report, std::size_t top, TextLayout& layout);

// A table of all steps. Needs Detail::kSteps.
void write_text_steps(const Report& report, TextLayout& layout);

// The verdict, the state and the step time, in a few lines.
void write_text_summary(const Report& report, TextLayout& layout);

}  // namespace stepscope
