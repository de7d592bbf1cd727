// A rank's step times, thinned to a size that does not grow with the run. Every point is a step
// that was recorded, and the slowest of each stretch is among them.
#pragma once

#include <cstddef>
#include <span>

#include "analysis/report/report.hpp"
#include "base/json_writer.hpp"

namespace stepscope::html {

// One object for the host's times, and one for the device's if there are any.
void write_step_series(JsonWriter& json, const Report& report, const RankDigest& rank,
                       std::span<const Recording> attempts, std::size_t most_points);

}  // namespace stepscope::html
