// A rank's figures over time, thinned to a size that does not grow with the run. Every point is one
// that was recorded, and the highest of each stretch is among them.
#pragma once

#include <span>

#include "analysis/report/report.hpp"
#include "base/json_writer.hpp"

namespace stepscope::html {

// One object for the host's times, and one for the device's if there are any.
void write_step_series(JsonWriter& json, const Report& report, const RankDigest& rank,
                       std::span<const Recording> attempts, std::size_t most_points);

// Objects of {rank, name, points}. Memory is over seconds since the rank's start, metrics over
// steps.
void write_memory_curves(JsonWriter& json, int rank, std::span<const Recording> attempts);
void write_metric_curves(JsonWriter& json, int rank, std::span<const Recording> attempts);

}  // namespace stepscope::html
