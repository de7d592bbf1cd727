#pragma once

#include <string_view>

namespace stepscope {

// Writes "stepscope: <text>" to stderr in one piece, so that ranks do not interleave.
void tell(std::string_view text);

// As tell(), marked as a warning.
void warn(std::string_view text);

}  // namespace stepscope
