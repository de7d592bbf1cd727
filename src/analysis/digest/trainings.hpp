// A run directory may hold several trainings: the trials of a sweep, or a job and its fixed
// version. A training is one attempt and those that restart or resume it, and is judged by itself.
#pragma once

#include <span>
#include <vector>

#include "import/run/recording.hpp"

namespace stepscope {

// Where one rank's attempts divide. The other ranks follow it, so that all agree.
class Trainings {
 public:
  Trainings() = default;  // There is only one.
  explicit Trainings(std::span<const Recording> attempts);

  // For each attempt of any rank, how many trainings come after its own.
  std::vector<int> ages_of(std::span<const Recording> attempts) const;

 private:
  int age_at(double wall_ns) const;

  std::vector<int> ages_;
  std::vector<double> borders_ns_;  // between trainings, on the wall clock; sorted
};

}  // namespace stepscope
