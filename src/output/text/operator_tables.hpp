#pragma once

#include "analysis/digest/digest.hpp"
#include "output/text/text_layout.hpp"

namespace stepscope {

// The `top` operators and kernels of a rank's windows.
void write_operators_text(const RankDigest& rank, std::size_t top, TextLayout& layout);

}  // namespace stepscope
