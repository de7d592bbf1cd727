// Tells a change in step time from noise.
#pragma once

#include <span>
#include <string_view>

#include "analysis/compare/step_times.hpp"
#include "analysis/digest/cpu_use.hpp"

namespace stepscope {

enum class Verdict { kSame, kSlower, kFaster, kInconclusive };

std::string_view to_string(Verdict verdict);

struct TimeChange {
  Verdict verdict = Verdict::kInconclusive;
  double a_ns = 0;  // the median step of the median run
  double b_ns = 0;
  double change = 0;  // b / a - 1, between `low` and `high`
  double low = 0;
  double high = 0;
};

// `work_changed` says that something which noise leaves alone differs, such as operator counts.
// Then steps whose times cannot be told apart are not called the same. `cpu_a` and `cpu_b`
// are of each side's mean step: a change that the machine's load explains is no verdict.
TimeChange judge_times(std::span<const StepTimes> a, std::span<const StepTimes> b,
                       bool work_changed, const CpuUse& cpu_a = {}, const CpuUse& cpu_b = {});

}  // namespace stepscope
