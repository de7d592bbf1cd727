#pragma once

#include <string>
#include <string_view>

#include "base/warning.hpp"

namespace stepscope {

// Its kind in JSON, such as "truncated_trace".
std::string_view kind_name(const Warning& warning);

std::string describe(const Warning& warning);

}  // namespace stepscope
