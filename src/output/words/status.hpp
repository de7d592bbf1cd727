#pragma once

#include "analysis/report/report.hpp"
#include "output/words/lines.hpp"

namespace stepscope {

// What a job is doing now: its state, and the rate, phases and incidents of its recent steps.
Lines describe_status(const Report& report);

}  // namespace stepscope
