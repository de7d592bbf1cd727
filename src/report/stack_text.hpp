// Python stacks, shortened for a terminal.
#pragma once

#include <span>
#include <string>

#include "report/text_layout.hpp"

namespace stepscope {

// The innermost frame of the user's own code, or else the innermost, without its folders.
// `frames` must not be empty.
std::string telling_frame(std::span<const std::string> frames);

// A stall's lines. Of a long stack, the user's own frames and the innermost ones are shown.
void write_stacks(std::span<const std::string> lines, TextLayout& layout);

}  // namespace stepscope
