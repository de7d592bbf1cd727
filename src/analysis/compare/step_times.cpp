#include "analysis/compare/step_times.hpp"

#include <algorithm>
#include <cmath>

#include "analysis/digest/step_roles.hpp"
#include "base/arithmetic.hpp"

namespace stepscope {
namespace {

// The chosen steps of one attempt.
class ChosenSteps {
 public:
  ChosenSteps(const Recording& recording, bool rank_trains, const StepChoice& choice)
      : recording_(recording), choice_(choice), roles_(recording, rank_trains) {}

  bool any() const {
    return std::ranges::any_of(recording_.steps,
                               [&](const Step& step) { return units_in(step) > 0; });
  }

  // The first pass finds the bursty phases. Returns the number of chosen steps.
  std::size_t count() {
    std::vector<std::size_t> occurrences(recording_.names.size());
    std::vector<double> chosen_ns(occurrences.size());
    std::size_t considered = 0;
    std::size_t chosen = 0;
    double all_units = 0;
    for (const Step& step : recording_.steps) {
      if (choice_.only_steady && !roles_.is_after_warmup(step)) continue;
      const double units = units_in(step);
      ++considered;
      chosen += units > 0 ? 1 : 0;
      all_units += units;
      for (const model::PhaseTotal& phase : step.timed_phases()) {
        ++occurrences[phase.name];
        if (units > 0) chosen_ns[phase.name] += static_cast<double>(phase.ns);
      }
    }
    double bursts_ns = 0;
    for (std::size_t id = 0; id < occurrences.size(); ++id) {
      is_bursty_.push_back(choice_.spread_bursts &&
                           (id == kData || 2 * occurrences[id] <= considered));
      if (is_bursty_.back()) bursts_ns += chosen_ns[id];
    }
    if (chosen > 0) bursts_per_unit_ns_ = bursts_ns / all_units;
    return chosen;
  }

  // The second pass.
  void add_to(StepTimesBuilder& times) const {
    for (const Step& step : recording_.steps) {
      const double units = units_in(step);
      if (units == 0) continue;
      Nanos ns = step.time_ns;
      for (const model::PhaseTotal& phase : step.timed_phases())
        ns -= is_bursty_[phase.name] ? phase.ns : 0;
      times.add(static_cast<double>(ns) / units + bursts_per_unit_ns_);
    }
  }

 private:
  // 0 for a step that is not chosen.
  double units_in(const Step& step) const {
    if (choice_.only_steady && !roles_.is_steady(step)) return 0;
    if (step.clock == Clock::kPending || step.time_ns <= 0) return 0;
    double units = choice_.work.empty() ? 1 : 0;
    for (const auto& [name, amount] : step.work) {
      if (recording_.names[name] == choice_.work) units = amount;
    }
    return std::isfinite(units) && units > 0 ? units : 0;
  }

  const Recording& recording_;
  StepChoice choice_;
  StepRoles roles_;
  std::vector<bool> is_bursty_;  // by name
  double bursts_per_unit_ns_ = 0;
};

}  // namespace

void StepTimesBuilder::add(double time) {
  sum_ += time;
  all_.add(time);
  part_.add(time);
  const std::size_t parts = std::min<std::size_t>(count_, 8);
  if (all_.size() != count_ * (log_medians_.size() + 1) / parts) return;
  log_medians_.push_back(std::log(part_.median()));
  part_ = {};
}

StepTimes StepTimesBuilder::finish() {
  constexpr double kSigmasInMedianDeviation = 1.4826;
  const double middle = median_of(log_medians_);
  for (double& level : log_medians_) level = std::abs(level - middle);
  return {.count = all_.size(),
          .median = all_.median(),
          .mean = sum_ / static_cast<double>(all_.size()),
          .fast = all_.nth(all_.size() / 10),
          .wander = kSigmasInMedianDeviation * median_of(log_medians_)};
}

StepTimes step_times_of(std::span<const double> times) {
  StepTimesBuilder builder(times.size());
  for (const double time : times) builder.add(time);
  return builder.finish();
}

bool has_chosen_step(std::span<const Recording> attempts, const StepChoice& choice) {
  const bool trains = any_trains(attempts);
  return std::ranges::any_of(attempts, [&](const Recording& attempt) {
    return ChosenSteps(attempt, trains, choice).any();
  });
}

std::optional<StepTimes> measure_steps(std::span<const Recording> attempts,
                                       const StepChoice& choice) {
  const bool trains = any_trains(attempts);
  std::vector<ChosenSteps> chosen;
  chosen.reserve(attempts.size());
  std::size_t count = 0;
  for (const Recording& attempt : attempts)
    count += chosen.emplace_back(attempt, trains, choice).count();
  if (count == 0) return std::nullopt;
  StepTimesBuilder times(count);
  for (const ChosenSteps& steps : chosen) steps.add_to(times);
  return times.finish();
}

}  // namespace stepscope
