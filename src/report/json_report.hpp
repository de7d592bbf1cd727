#pragma once

#include "analysis/report.hpp"
#include "base/output.hpp"

namespace stepscope {

// `per_step` needs Detail::kSteps.
void write_json_report(const Report& report, bool per_step, Output& output);

}  // namespace stepscope
