// What a diff needs to know of one run's step times.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "analysis/digest/distribution.hpp"
#include "import/run/recording.hpp"

namespace stepscope {

struct StepTimes {
  std::size_t count = 0;
  double median = 0;
  double mean = 0;
  double fast = 0;    // the 10th percentile
  double wander = 0;  // a robust standard deviation of the logarithms of its eighths' medians

  bool operator==(const StepTimes&) const = default;
};

class StepTimesBuilder {
 public:
  // It then takes `count` times in order: at least one, and all above 0.
  explicit StepTimesBuilder(std::size_t count) : count_(count) {}

  void add(double time);
  StepTimes finish();

 private:
  std::size_t count_;
  double sum_ = 0;
  Distribution all_;
  Distribution part_;
  std::vector<double> log_medians_;  // of the parts so far
};

StepTimes step_times_of(std::span<const double> times);

// Which steps of a run are compared, and by what.
struct StepChoice {
  std::string_view work;  // Times are divided by each step's amount of this, unless it is empty.
  bool only_steady = true;
  // Every step gets an even share of the phases whose time comes in bursts, which a median would
  // not see. They are the wait for a loader, and those that most steps do not have.
  bool spread_bursts = true;
};

// Whether measure_steps() would find a step. It stops at the first.
bool has_chosen_step(std::span<const Recording> attempts, const StepChoice& choice);

// Of the attempts together. Nothing if no step is chosen.
std::optional<StepTimes> measure_steps(std::span<const Recording> attempts,
                                       const StepChoice& choice);

}  // namespace stepscope
