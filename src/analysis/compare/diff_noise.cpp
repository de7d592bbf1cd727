// Noise multiplies a time, so all here is in logarithms.
//
// The steps of one run share whatever else the machine was doing, so many steps do not make a run
// a better sample of the next. The margin therefore shrinks with runs, and not with steps.
#include "analysis/compare/diff_noise.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <utility>
#include <vector>

#include "analysis/findings/finding.hpp"
#include "base/arithmetic.hpp"

namespace stepscope {
namespace {

// Two runs of the same code may differ by this factor however even each is.
constexpr double kRunsDifferBy = 1.2;
// The same where there are too few steps to see how even they are.
constexpr double kShortRunsDifferBy = 1.5;
// `same` needs a change within the first factor, and a margin that rules out the second.
constexpr double kSameWithin = 1.1;
constexpr double kSameRulesOut = 1.3;

double mean_of(std::span<const double> values) {
  return std::reduce(values.begin(), values.end()) / static_cast<double>(values.size());
}

double log_median(const StepTimes& times) { return std::log(times.median); }
double log_mean(const StepTimes& times) { return std::log(times.mean); }
double wander_of(const StepTimes& times) { return times.wander; }

// Other work only ever slows a step, so the fastest tenth are the least disturbed.
double log_fast(const StepTimes& times) { return std::log(times.fast); }

std::vector<double> each_run(std::span<const StepTimes> runs, double (*figure)(const StepTimes&)) {
  std::vector<double> figures;
  for (const StepTimes& run : runs) figures.push_back(figure(run));
  return figures;
}

double squared_deviations(std::span<const StepTimes> runs) {
  const std::vector<double> levels = each_run(runs, log_median);
  const double mean = mean_of(levels);
  double sum = 0;
  for (const double level : levels) sum += (level - mean) * (level - mean);
  return sum;
}

double margin_of(std::span<const StepTimes> a, std::span<const StepTimes> b) {
  const auto is_short = [](const StepTimes& run) {
    return std::cmp_less(run.count, kStepsToJudge);
  };
  const bool any_short = std::ranges::any_of(a, is_short) || std::ranges::any_of(b, is_short);
  const auto runs_a = static_cast<double>(a.size());
  const auto runs_b = static_cast<double>(b.size());
  const double least =
      std::log(any_short ? kShortRunsDifferBy : kRunsDifferBy) / std::min(runs_a, runs_b);
  const std::size_t freedom = a.size() + b.size() - 2;
  const double between =
      std::sqrt((squared_deviations(a) + squared_deviations(b)) /
                static_cast<double>(std::max<std::size_t>(freedom, 1)) * (1 / runs_a + 1 / runs_b));
  // Student's t at 98%, two-sided, from 3 degrees of freedom. With fewer, the spread between runs
  // says too little, and that within them is taken as well.
  constexpr std::array kStudent = {4.54, 3.75, 3.36, 3.14, 3.00, 2.90, 2.82, 2.76};
  if (freedom >= 3)
    return std::max(least, kStudent.at(std::min(freedom - 3, kStudent.size() - 1)) * between);
  const double within =
      std::hypot(median_of(each_run(a, wander_of)), median_of(each_run(b, wander_of)));
  return std::max({least, 2.5 * within, kStudent.front() * between});
}

// The change of the mean step without the machine's load; nothing if both sides had their cores.
std::optional<double> own_log_change(const CpuUse& a, const CpuUse& b) {
  if (std::max(a.core_wait_share(), b.core_wait_share()) < kFindingThreshold) return std::nullopt;
  const double shorter_ns = std::min(a.net_ns(), b.net_ns());
  if (shorter_ns <= 0) return std::nullopt;
  const double change_ns = own_change_ns(a, b);
  return std::copysign(std::log1p(std::abs(change_ns) / shorter_ns), change_ns);
}

}  // namespace

std::string_view to_string(Verdict verdict) {
  constexpr std::array kNames = {"same", "slower", "faster", "inconclusive"};
  return kNames.at(static_cast<std::size_t>(verdict));
}

TimeChange judge_times(std::span<const StepTimes> a, std::span<const StepTimes> b,
                       bool work_changed, const CpuUse& cpu_a, const CpuUse& cpu_b) {
  const auto typical_step = [](std::span<const StepTimes> runs) {
    return median_of(each_run(runs, [](const StepTimes& times) { return times.median; }));
  };
  TimeChange result{Verdict::kSame, typical_step(a), typical_step(b)};
  if (std::ranges::equal(a, b)) return result;  // one recording, named twice

  const auto change_in = [&](double (*figure)(const StepTimes&)) {
    return median_of(each_run(b, figure)) - median_of(each_run(a, figure));
  };
  const double change = std::log(result.b_ns / result.a_ns);
  const double fast = change_in(log_fast);
  const double margin = margin_of(a, b);
  const double own = own_log_change(cpu_a, cpu_b).value_or(change);
  const double low = std::min({change, fast, own}) - margin;
  const double high = std::max({change, fast, own}) + margin;
  result.change = std::expm1(change);
  result.low = std::expm1(low);
  result.high = std::expm1(high);

  // The mean shows a cost that only some steps pay.
  const bool is_close =
      std::max(std::abs(change), std::abs(change_in(log_mean))) < std::log(kSameWithin) &&
      std::max(high, -low) < std::log(kSameRulesOut);
  result.verdict = low > 0                     ? Verdict::kSlower
                   : high < 0                  ? Verdict::kFaster
                   : is_close && !work_changed ? Verdict::kSame
                                               : Verdict::kInconclusive;
  return result;
}

}  // namespace stepscope
