#include "analysis/digest/regularity.hpp"

#include <algorithm>

#include "base/statistics.hpp"
#include "format/slowness.hpp"

namespace stepscope {
namespace {

// A period in minutes is only roughly one in steps.
std::int64_t tolerance_of(std::int64_t period) { return period / 10; }

// The gap that most others agree with, if any does.
std::int64_t commonest_gap(std::vector<std::int64_t> gaps) {
  std::ranges::sort(gaps);
  std::int64_t commonest = 0;
  std::ptrdiff_t most = 2;
  for (const std::int64_t gap : gaps) {
    const std::ptrdiff_t agreeing = std::ranges::upper_bound(gaps, gap + tolerance_of(gap)) -
                                    std::ranges::lower_bound(gaps, gap - tolerance_of(gap));
    if (agreeing < most) continue;
    most = agreeing;
    commonest = gap;
  }
  return 2 * most >= std::ssize(gaps) ? commonest : 0;
}

}  // namespace

Regularity::Regularity(std::vector<Occurrence> occurrences, std::int64_t first_step) {
  std::vector<Nanos> times;
  std::ranges::sort(occurrences, {}, &Occurrence::step);
  for (const Occurrence& occurrence : occurrences) {
    steps_.push_back(occurrence.step);
    times.push_back(occurrence.ns);
  }
  if (steps_.size() < 2) return;
  usual_ns_ = median(times);
  std::vector<std::int64_t> gaps;
  for (std::size_t i = 1; i < steps_.size(); ++i) gaps.push_back(steps_[i] - steps_[i - 1]);
  // The first may come after that many steps, or in the step of that number.
  const std::int64_t lead = steps_.front() - first_step;
  if (std::abs(lead - gaps.front()) <= 1) gaps.push_back(gaps.front());
  period_ = commonest_gap(std::move(gaps));
}

bool Regularity::has_one_near(std::int64_t step, std::int64_t tolerance) const {
  const auto found = std::ranges::lower_bound(steps_, step - tolerance);
  return found != steps_.end() && *found <= step + tolerance;
}

bool Regularity::is_routine(Occurrence occurrence) const {
  if (period_ == 0 || occurrence.ns >= incident_threshold(2 * usual_ns_)) return false;
  if (steps_.size() >= kMostOccurrences && occurrence.step > steps_.back()) return true;
  return has_one_near(occurrence.step - period_, tolerance_of(period_)) ||
         has_one_near(occurrence.step + period_, tolerance_of(period_));
}

}  // namespace stepscope
