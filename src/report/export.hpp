// A run's steps in forms that other tools read.
#pragma once

#include "analysis/report.hpp"
#include "base/output.hpp"
#include "base/step_range.hpp"

namespace stepscope {

// A row for each step. Needs Detail::kSteps.
void write_csv(const Report& report, StepRange range, Output& output);

// One Chrome trace with a process for each rank, lined up by wall clock. Needs Detail::kSpans.
void write_chrome_trace(const Report& report, StepRange range, Output& output);

}  // namespace stepscope
