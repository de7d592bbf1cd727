// The values of --steps and --ranks. Both throw Error.
#pragma once

#include <string_view>
#include <vector>

#include "report/export.hpp"

namespace stepscope::cli {

// "3:4" is step 3; either side may be left out.
StepRange parse_steps(std::string_view text);

// "0,3" or "0-3,8"; sorted.
std::vector<int> parse_ranks(std::string_view text);

}  // namespace stepscope::cli
