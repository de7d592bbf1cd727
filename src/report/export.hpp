// A run's steps in forms that other tools read.
#pragma once

#include <cstdint>
#include <limits>

#include "analysis/report.hpp"
#include "base/output.hpp"

namespace stepscope {

// The steps numbered from `start` up to, but without, `end`.
struct StepRange {
  std::int64_t start = std::numeric_limits<std::int64_t>::min();
  std::int64_t end = std::numeric_limits<std::int64_t>::max();

  bool contains(std::int64_t step) const { return start <= step && step < end; }
};

// A row for each step. Needs Detail::kSteps.
void write_csv(const Report& report, StepRange range, Output& output);

// One Chrome trace with a process for each rank, lined up by wall clock. Needs Detail::kSpans.
void write_chrome_trace(const Report& report, StepRange range, Output& output);

}  // namespace stepscope
