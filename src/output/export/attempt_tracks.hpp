// An attempt's own tracks in a Chrome trace: its steps, phases, fetches, and unsaved operators.
#pragma once

#include "base/step_range.hpp"
#include "import/chrome/trace_writer.hpp"
#include "import/run/recording.hpp"

namespace stepscope {

// The Unix time at which they begin; nothing if they are empty.
std::optional<Nanos> earliest_time(const Recording& recording);

// They go in process `rank` + 1. `shift` is added to every time.
void write_attempt_tracks(TraceWriter& trace, int rank, const Recording& recording, StepRange range,
                          Nanos shift);

}  // namespace stepscope
