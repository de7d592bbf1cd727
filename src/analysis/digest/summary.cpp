#include "analysis/digest/summary.hpp"

#include <cmath>
#include <utility>

#include "base/arithmetic.hpp"

namespace stepscope {
namespace {

void add_to_sum(std::optional<Nanos>& total, Nanos ns) {
  add_saturating(total ? *total : total.emplace(0), ns);
}

void add_to_sum(std::optional<double>& total, double amount) {
  total = std::max(total.value_or(0), 0.0) + amount;
}

}  // namespace

Totals<double> Summary::rates() const {
  Totals<double> rates;
  if (timed.ns <= 0 || timed.count == 0) return rates;
  const auto per_second = [&](double amount) {
    return amount * kSecond / static_cast<double>(timed.ns);
  };
  rates.add("steps", per_second(static_cast<double>(timed.count)));
  for (const auto& [name, amount] : timed.work) {
    if (name != "steps") rates.add(name, per_second(amount));
  }
  return rates;
}

void Summary::merge(const Summary& other) {
  step_count += other.step_count;
  profiled_count += other.profiled_count;
  add_saturating(duration_ns, other.duration_ns);
  phases.merge(other.phases);
  device_phases.merge(other.device_phases);
  timed.count += other.timed.count;
  add_saturating(timed.ns, other.timed.ns);
  timed.phases.merge(other.timed.phases);
  timed.work.merge(other.timed.work);
  epoch_starts += other.epoch_starts;
  add_saturating(epoch_start_data_ns, other.epoch_start_data_ns);
}

void StepSums::add(const Step& step) {
  ++unnamed_.step_count;
  if (step.profiled) ++unnamed_.profiled_count;
  add_saturating(unnamed_.duration_ns, step.duration_ns);
  for (const auto& phase : step.phases) add_to_sum(by_name_[phase.name].host_ns, phase.ns);
  if (step.clock == Clock::kPending) return;

  ++unnamed_.timed.count;
  add_saturating(unnamed_.timed.ns, step.time_ns);
  times_.add(static_cast<double>(step.time_ns));
  max_ns_ = std::max(max_ns_, step.time_ns);
  if (step.clock == Clock::kDevice) ++on_device_;
  if (step.opened_loader) ++unnamed_.epoch_starts;
  for (const auto& phase : step.timed_phases()) {
    add_to_sum(by_name_[phase.name].timed_ns, phase.ns);
    if (step.opened_loader && phase.name == kData)
      add_saturating(unnamed_.epoch_start_data_ns, phase.ns);
  }
  for (const auto& phase : step.device_phases) add_to_sum(by_name_[phase.name].device_ns, phase.ns);
  for (const auto& [name, amount] : step.work) {
    if (std::isfinite(amount)) add_to_sum(by_name_[name].work, amount);
  }
}

void StepSums::merge(const StepSums& other) {
  for (std::size_t id = 0; id < by_name_.size(); ++id) {
    NameSums& ours = by_name_[id];
    const NameSums& theirs = other.by_name_[id];
    if (theirs.host_ns) add_to_sum(ours.host_ns, *theirs.host_ns);
    if (theirs.timed_ns) add_to_sum(ours.timed_ns, *theirs.timed_ns);
    if (theirs.device_ns) add_to_sum(ours.device_ns, *theirs.device_ns);
    if (theirs.work) add_to_sum(ours.work, *theirs.work);
  }
  unnamed_.merge(other.unnamed_);
  times_.merge(other.times_);
  max_ns_ = std::max(max_ns_, other.max_ns_);
  on_device_ += other.on_device_;
}

Summary StepSums::with_names() const {
  Summary summary = unnamed_;
  for (std::size_t i = 1; i <= names_.size(); ++i) {
    const std::size_t id = i % names_.size();  // `other` comes last
    const std::string& name = names_[id];
    const NameSums& sums = by_name_[id];
    if (sums.host_ns && *sums.host_ns > 0) summary.phases.add(name, *sums.host_ns);
    if (sums.timed_ns) summary.timed.phases.add(name, *sums.timed_ns);
    if (sums.device_ns) summary.device_phases.add(name, *sums.device_ns);
    if (sums.work && *sums.work >= 0) summary.timed.work.add(name, *sums.work);
  }
  return summary;
}

void SummaryBuilder::merge(const StepSums& attempt) {
  summary_.merge(attempt.with_names());
  times_.merge(attempt.times_);
  max_ns_ = std::max(max_ns_, attempt.max_ns_);
  on_device_ += attempt.on_device_;
}

Summary SummaryBuilder::finish() {
  TimedSteps& timed = summary_.timed;
  if (timed.count == 0) return std::move(summary_);
  if (2 * on_device_ >= timed.count) timed.clock = Clock::kDevice;
  summary_.step_time = {.median_ns = times_.median_ns(),
                        .mean_ns = timed.per_step(timed.ns),
                        .p99_ns = times_.percentile_ns(99),
                        .max_ns = max_ns_};
  return std::move(summary_);
}

Summary summarise_all(std::span<const Recording> recordings) {
  SummaryBuilder all;
  for (const Recording& recording : recordings) {
    StepSums sums(recording);
    for (const Step& step : recording.steps) sums.add(step);
    all.merge(sums);
  }
  return all.finish();
}

}  // namespace stepscope
