#pragma once

#include "analysis/report/report.hpp"
#include "base/json_writer.hpp"

namespace stepscope {

// As members of an open object.
void write_finding_json(JsonWriter& json, const Finding& finding, const Report& report);

// "verdict", "advice" and "findings", as members of an open object.
void write_verdict_json(JsonWriter& json, const Report& report);

}  // namespace stepscope
