#pragma once

#include "analysis/report/report.hpp"
#include "base/json_writer.hpp"
#include "base/output.hpp"

namespace stepscope {

// `per_step` needs Detail::kSteps. `top` limits operators and kernels, unless it is 0.
void write_json_report(const Report& report, bool per_step, std::size_t top, Output& output);

inline constexpr int kJsonSchema = 1;

// These three write members of an open object. `recordings` is null to leave the steps out.
void write_rank_json(JsonWriter& json, const RankDigest& rank,
                     const std::vector<Recording>* recordings, std::size_t top);
void write_state_json(JsonWriter& json, State state);
void write_diagnosis_json(JsonWriter& json, const Report& report);

void write_failure_json(JsonWriter& json, const AttemptDigest& attempt);

}  // namespace stepscope
