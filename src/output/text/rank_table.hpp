#pragma once

#include "analysis/report/report.hpp"
#include "output/text/text_layout.hpp"

namespace stepscope {

inline constexpr std::size_t kPhaseColumns = 5;

// Up to `top` ranks side by side; nothing if the report has only one.
void write_ranks_text(const Report& report, std::size_t top, TextLayout& layout);

}  // namespace stepscope
