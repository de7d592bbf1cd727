// Joins the records of a step log into whole steps.
#pragma once

#include <cstddef>

#include "format/step_log_reader.hpp"
#include "model/steps.hpp"

namespace stepscope {

// A record that comes more steps than this after its own is left out. The recorder gives up on a
// device's times and on late metrics long before that.
inline constexpr std::size_t kLongestRecordDelay = 65'000;

// The steps use only names below `name_count`.
model::Steps stream_steps(format::StepLogIndex log, std::size_t name_count);

}  // namespace stepscope
