#pragma once

#include "analysis/report.hpp"
#include "base/json_writer.hpp"
#include "base/output.hpp"

namespace stepscope {

// `per_step` needs Detail::kSteps. `top` limits operators and kernels, unless it is 0.
void write_json_report(const Report& report, bool per_step, std::size_t top, Output& output);

inline constexpr int kJsonSchema = 1;

// "state", "suspects" and "diagnosis", as members of an open object.
void write_diagnosis_json(JsonWriter& json, const Report& report);

void write_failure_json(JsonWriter& json, const AttemptDigest& attempt);

}  // namespace stepscope
