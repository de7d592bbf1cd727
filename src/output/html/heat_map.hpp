#pragma once

#include "analysis/report/report.hpp"
#include "base/json_writer.hpp"

namespace stepscope::html {

// Each rank's own work in a step, in microseconds, for stretches of steps that are the same for all
// ranks: {first_step, width, measure, rows}. A stretch with a slow step has that step's. It is
// null for one rank, or without steps.
void write_heat_map(JsonWriter& json, const Report& report);

}  // namespace stepscope::html
