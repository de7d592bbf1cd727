#pragma once

#include "format/recording.hpp"

namespace stepscope::format {

// Sets the clock of each of a run's steps, once their figures have been read.
void assign_clocks(Recording& recording);

}  // namespace stepscope::format
