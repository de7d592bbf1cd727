#pragma once

#include "analysis/report.hpp"
#include "base/output.hpp"

namespace stepscope {

// `per_step` needs Detail::kSteps. `top` limits operators and kernels, unless it is 0.
void write_json_report(const Report& report, bool per_step, std::size_t top, Output& output);

}  // namespace stepscope
