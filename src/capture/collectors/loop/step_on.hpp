#pragma once

#include <string_view>

namespace stepscope {

// What ends a step: a call of step(), an optimizer's update, or the fetch of the next batch.
enum class StepOn { kCall, kOptimizer, kBatch };

// Throws std::invalid_argument.
StepOn parse_step_on(std::string_view text);

}  // namespace stepscope
