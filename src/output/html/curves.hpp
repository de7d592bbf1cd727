// A rank's memory and metrics, thinned to a size that does not grow with the run. Every point is
// one that was recorded, and the lowest and highest of each stretch are among them.
#pragma once

#include <span>

#include "base/json_writer.hpp"
#include "import/run/recording.hpp"

namespace stepscope::html {

// Objects of {rank, name, of, points}. Memory is over seconds since the rank's start, metrics over
// steps.
void write_memory_curves(JsonWriter& json, int rank, std::span<const Recording> attempts);
void write_metric_curves(JsonWriter& json, int rank, std::span<const Recording> attempts);

}  // namespace stepscope::html
