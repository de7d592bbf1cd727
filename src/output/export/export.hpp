// A run or a job's traces in forms that other tools read.
#pragma once

#include "analysis/report/report.hpp"
#include "base/output.hpp"
#include "base/step_range.hpp"

namespace stepscope {

// A row for each step. Needs Detail::kSteps.
void write_csv(const Report& report, StepRange range, Output& output);

// One Chrome trace of all ranks: a run's steps and phases, and the events of its windows or of the
// trace files, which are streamed. Ranks are lined up by wall clock, or where their collectives
// show that the clocks disagree, by those. Returns what was added to each rank's times. Needs
// Detail::kSpans. Throws Error.
std::vector<Nanos> write_chrome_trace(const Report& report, StepRange range, Output& output,
                                      const Progress& progress = {});

}  // namespace stepscope
