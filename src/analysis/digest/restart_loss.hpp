#pragma once

#include <optional>
#include <span>
#include <vector>

#include "import/run/recording.hpp"

namespace stepscope {

// What it cost that an attempt was followed by another.
struct RestartLoss {
  std::int64_t repeated_steps = 0;  // that later attempts did again
  Nanos repeated_ns = 0;            // that this one had spent on them
  Nanos unfinished_ns = 0;          // from its last step to its last sign of life
  Nanos down_ns = 0;                // from then to the next process's start, by the wall clock

  void merge(const RestartLoss& other);
};

// One for each of `attempts`. Nothing for the last that trains, for one that only validates, and
// for one that finished before another began at the same step.
std::vector<std::optional<RestartLoss>> find_restart_losses(std::span<const Recording> attempts);

}  // namespace stepscope
