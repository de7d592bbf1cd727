// Steps that have become slower for good: from which step on, and in which phase.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "analysis/digest/judged_steps.hpp"

namespace stepscope {

struct Slowdown {
  std::int64_t from_step;
  bool gradual;
  Nanos before_ns;  // a typical step
  Nanos after_ns;   // the same, at the end
  Nanos lost_ns;
  std::string phase;  // that holds most of the rise
  bool waited;        // The rise is a wait for other ranks.
  bool throughout;    // All phases rose alike.
};

// Up to 31 steps, evenly spread over `count` consecutive ones, and the CPU use of them all.
class StepSample {
 public:
  StepSample(std::size_t first_position, std::size_t count)
      : first_(first_position), count_(count), next_(first_position) {}

  // Ignores steps outside its range.
  void add(const JudgedStep& step);

  Nanos percentile_ns(std::size_t percent = 50) const;
  TypicalStep typical() const;
  CpuUse cpu_per_step() const { return cpu_.per(static_cast<double>(count_)); }

 private:
  std::size_t first_;
  std::size_t count_;
  std::size_t next_;  // the position of the next step to keep
  std::vector<JudgedStep> steps_;
  CpuUse cpu_;
};

// Compares the first and the last twentieth of the steps. Only if the last are slower does finish()
// read the steps again.
class SlowdownFinder {
 public:
  explicit SlowdownFinder(const JudgedSteps& steps);

  void add(const JudgedStep& step);
  std::optional<Slowdown> finish() const;

 private:
  const JudgedSteps& steps_;
  StepSample first_;
  StepSample last_;
};

}  // namespace stepscope
