// Python stacks, shortened for people.
#pragma once

#include <span>
#include <string>

#include "output/text/text_layout.hpp"

namespace stepscope {

// As against one of Python's own or of an installed package.
bool is_users_frame(std::string_view frame);

// Without its indent, and a library's from the library's own name on.
std::string_view short_frame(std::string_view frame);

// The innermost frame of the user's own code, or else the innermost, without its folders.
// `frames` must not be empty.
std::string telling_frame(std::span<const std::string> frames);

// A stall's lines. Of a long stack, the user's own frames and the innermost ones are shown.
void write_stacks(std::span<const std::string> lines, TextLayout& layout);

}  // namespace stepscope
