#pragma once

#include <string>

#include "analysis/report/report.hpp"

namespace stepscope {

// How the job ended, or that it has not: "finished", "rank 1 was killed in step 50 (backward)".
std::string describe_state(const Report& report);

}  // namespace stepscope
