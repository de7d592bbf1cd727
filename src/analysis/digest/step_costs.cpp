#include "analysis/digest/step_costs.hpp"

#include <cmath>
#include <map>

#include "base/arithmetic.hpp"
#include "base/statistics.hpp"

namespace stepscope {
namespace {

bool is_in_planned_window(const Step& step) {
  return (step.flags & (format::kProfiled | format::kAutoCaptured)) == format::kProfiled;
}

}  // namespace

StepCosts::StepCosts(const Recording& recording, std::size_t warmup) : recording_(recording) {
  const std::span<const Step> all = recording.steps;
  const std::span<const Step> later = all.subspan(std::min(warmup, all.size()));
  has_waits_ = std::ranges::count(recording.figures, Figure::Kind::kWait, &Figure::kind) > 0;
  by_device_ = 2 * std::ranges::count(all, Clock::kDevice, &Step::clock) >
               std::ranges::count(all, Clock::kHost, &Step::clock);
  const bool with_windows = std::ranges::all_of(later, is_in_planned_window);

  steps_.reserve(later.size());
  double elements = 0;
  for (const Step& step : all) {
    for (const Figure& figure : recording.figures_of(step)) {
      if (figure.kind == Figure::Kind::kBatchSize) elements = figure.number;
    }
    if (&step < later.data() || (is_in_planned_window(step) && !with_windows)) continue;
    if (step.clock == Clock::kPending) continue;
    Cost cost{&step, 0, 0, elements};
    for_each_phase(step, [&](NameId /*name*/, Nanos ns, Nanos wait_ns) {
      cost.ns += ns;
      cost.wait_ns += wait_ns;
    });
    if (cost.ns > 0 && format::is_time_of_day(cost.ns)) steps_.push_back(cost);
  }
}

Nanos StepCosts::time_of(const Step& step, NameId phase) const {
  Nanos total = 0;
  for_each_phase(step, [&](NameId name, Nanos ns, Nanos /*wait_ns*/) {
    if (name == phase) total += ns;
  });
  return total;
}

StepCosts::Typical::Phase StepCosts::Typical::of(NameId name) const {
  const auto found = std::ranges::find(phases, name, &Phase::name);
  return found == phases.end() ? Phase{name, 0, 0} : *found;
}

StepCosts::Typical StepCosts::typical_of(std::span<const Cost> steps) const {
  std::map<NameId, std::array<std::vector<Nanos>, 2>> times;
  std::map<NameId, std::vector<double>> amounts;
  for (std::size_t i = 0; i < steps.size(); ++i) {
    for_each_phase(*steps[i].step, [&](NameId name, Nanos ns, Nanos wait_ns) {
      auto& [own, waits] = times[name];
      own.resize(steps.size());
      waits.resize(steps.size());
      own[i] += ns - wait_ns;
      waits[i] += wait_ns;
    });
    amounts[kOther].push_back(steps[i].elements);
    for (const Figure& figure : recording_.figures_of(*steps[i].step)) {
      if (figure.kind == Figure::Kind::kWork && std::isfinite(figure.number))
        amounts[figure.name].push_back(figure.number);
    }
  }
  Typical typical;
  for (auto& [name, series] : times) {
    typical.phases.push_back({name, median(series[0]), median(series[1])});
  }
  for (auto& [name, series] : amounts)
    typical.work.emplace_back(name, median_of(std::move(series)));
  return typical;
}

double StepCosts::work_ratio(const Typical& more, const Typical& less) {
  constexpr double kLargest = 1e6;
  double ratio = 1;
  for (const auto& [name, amount] : more.work) {
    for (const auto& [other, usual] : less.work) {
      if (other == name && usual > 0) ratio = std::max(ratio, amount / usual);
    }
  }
  return std::min(ratio, kLargest);
}

}  // namespace stepscope
