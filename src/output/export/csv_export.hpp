#pragma once

#include "analysis/report/report.hpp"
#include "base/output.hpp"
#include "base/step_range.hpp"

namespace stepscope {

// A row for each step. Needs Detail::kSteps. Throws Error.
void write_csv(const Report& report, StepRange range, Output& output);

}  // namespace stepscope
