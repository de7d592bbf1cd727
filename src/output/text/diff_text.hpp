#pragma once

#include "analysis/compare/diff.hpp"
#include "output/text/text_layout.hpp"

namespace stepscope {

// The verdict first. No list has more than `top` rows, unless that is 0.
void write_text_diff(const Diff& diff, std::size_t top, TextLayout& layout);

}  // namespace stepscope
