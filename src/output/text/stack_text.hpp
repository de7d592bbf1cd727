// Python stacks, shortened for people.
#pragma once

#include <span>
#include <string>

#include "output/text/text_layout.hpp"

namespace stepscope {

// A stall's lines. Of a long stack, the user's own frames and the innermost ones are shown.
void write_stacks(std::span<const std::string> lines, TextLayout& layout);

}  // namespace stepscope
