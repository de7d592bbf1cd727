#pragma once

#include "base/json_writer.hpp"
#include "import/run/recording.hpp"

namespace stepscope {

// A step's "phases", "device_phases", "work" and "metrics", as members of an open object.
void write_step_figures(JsonWriter& json, const Recording& recording, const Step& step);

}  // namespace stepscope
