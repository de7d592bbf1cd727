#pragma once

#include <vector>

#include "analysis/report/report.hpp"
#include "base/output.hpp"
#include "base/step_range.hpp"

namespace stepscope {

// One Chrome trace of all ranks: a run's steps and phases, and the events of its windows or of the
// trace files, which are streamed. Ranks are lined up by wall clock, or where their collectives
// show that the clocks disagree, by those. Returns what was added to each rank's times. Needs
// Detail::kSteps. Throws Error.
std::vector<Nanos> write_chrome_trace(const Report& report, StepRange range, Output& output,
                                      const Progress& progress = {});

}  // namespace stepscope
