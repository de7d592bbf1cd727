// Steps that have become slower for good: from which step on, and in which phase.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "analysis/digest/step_history.hpp"
#include "base/arithmetic.hpp"
#include "base/statistics.hpp"
#include "format/slowness.hpp"

namespace stepscope {
namespace {

using Steps = std::span<const StepCosts::Cost>;

constexpr std::size_t kFewestOnEachSide = 8;
constexpr double kLeastRise = 0.1;

// A machine that is shared gets slower and faster by itself. So a rise that is small, or alike in
// all phases, is believed only once it has lasted.
constexpr double kLargeRise = 0.5;
constexpr Nanos kLeastTimeIfDoubtful = 60 * kSecond;

// Evenly spread, so that no figure here costs more for a longer run.
std::vector<StepCosts::Cost> some_of(Steps steps) {
  constexpr std::size_t kMost = 31;
  std::vector<StepCosts::Cost> some;
  const std::size_t count = std::min(steps.size(), kMost);
  for (std::size_t i = 0; i < count; ++i) some.push_back(steps[i * steps.size() / count]);
  return some;
}

Nanos level_of(Steps steps, std::size_t percent = 50) {
  std::vector<Nanos> times;
  for (const StepCosts::Cost& cost : some_of(steps)) times.push_back(cost.ns);
  return percentile(times, percent);
}

// The place from which the most steps are above `threshold`, and before which the fewest are.
std::size_t onset_above(Steps steps, Nanos threshold) {
  std::size_t onset = steps.size();
  std::ptrdiff_t lead = 0;
  std::ptrdiff_t best = 0;
  for (std::size_t i = steps.size(); i-- > 0;) {
    lead += steps[i].ns > threshold ? 1 : -1;
    if (lead > best) {
      best = lead;
      onset = i;
    }
  }
  return onset;
}

// The levels of up to eight stretches, of five steps or more.
std::vector<Nanos> levels_of(Steps steps) {
  const std::size_t parts = std::clamp<std::size_t>(steps.size() / 5, 1, 8);
  std::vector<Nanos> levels;
  for (std::size_t i = 0; i < parts; ++i) {
    const std::size_t first = i * steps.size() / parts;
    levels.push_back(level_of(steps.subspan(first, (i + 1) * steps.size() / parts - first)));
  }
  return levels;
}

// Returns by what fraction the phase itself has risen.
double place_rise(const StepCosts& costs, const StepCosts::Typical& before,
                  const StepCosts::Typical& after, Slowdown& slowdown) {
  using Phase = StepCosts::Typical::Phase;
  const auto total = [](const Phase& phase) { return phase.own_ns + phase.wait_ns; };
  const auto rise = [&](const Phase& phase) { return total(phase) - total(before.of(phase.name)); };
  const Phase top = std::ranges::max(after.phases, {}, rise);
  slowdown.phase = costs.recording().names[top.name];
  slowdown.waited = 2 * (top.wait_ns - before.of(top.name).wait_ns) > rise(top);

  Nanos rest_before = 0;
  Nanos rest_rise = 0;
  for (const Phase& phase : after.phases) {
    if (phase.name == top.name) continue;
    rest_before += before.of(phase.name).own_ns;
    rest_rise += phase.own_ns - before.of(phase.name).own_ns;
  }
  const Nanos all_rise = slowdown.after_ns - slowdown.before_ns;
  slowdown.throughout =
      10 * rest_before > slowdown.before_ns &&
      fraction(rest_rise, rest_before) > fraction(all_rise, slowdown.before_ns) / 3;
  return fraction(rise(top), std::max<Nanos>(total(top) - rise(top), 1));
}

// On a busy machine, only a large rise beyond what the load explains is the job's own.
bool load_explains(const CpuHistory& cpu, Steps early, Steps late, const Slowdown& slowdown) {
  const auto mean_use = [&](Steps steps) {
    CpuUse use;
    for (const StepCosts::Cost& cost : steps) use.add(cpu.of(*cost.step));
    return use.per(static_cast<double>(steps.size()));
  };
  const CpuUse before = mean_use(early);
  const CpuUse after = mean_use(late);
  if (!after.is_contended()) return false;
  // Other ranks on the machine are held up as well, by a time that this one cannot see.
  return slowdown.waited || own_change_ns(before, after) <
                                std::max(kLargeRise * before.net_ns(), after.core_wait_ns / 2);
}

}  // namespace

std::optional<Slowdown> find_slowdown(const StepCosts& costs, const CpuHistory& cpu) {
  const Steps steps = costs.steps();
  if (steps.size() < 2 * kFewestOnEachSide) return std::nullopt;
  const std::size_t edge = std::max(steps.size() / 20, kFewestOnEachSide);
  const Nanos early = level_of(steps.first(edge));
  const Nanos late = level_of(steps.last(edge));
  const Nanos rise = late - early;
  if (rise < kMillisecond || fraction(rise, early) < kLeastRise) return std::nullopt;

  std::size_t onset = onset_above(steps, early + rise / 2);
  const auto splits = [&] { return std::min(onset, steps.size() - onset) >= kFewestOnEachSide; };
  if (!splits()) return std::nullopt;
  const std::vector<Nanos> before = levels_of(steps.first(onset));
  const std::vector<Nanos> after = levels_of(steps.subspan(onset));
  if (std::ranges::max(before) >= std::ranges::min(after)) return std::nullopt;
  const Nanos jump = level_of(steps.subspan(onset, kFewestOnEachSide)) -
                     level_of(steps.first(onset).last(kFewestOnEachSide));
  const bool gradual = jump < rise / 2;
  if (gradual) {
    const Nanos scatter = level_of(steps.first(edge), 75) - early;
    onset = onset_above(steps, early + std::min(std::max(scatter, rise / 20), rise / 2));
  }

  const auto first = costs.typical_of(some_of(steps.first(edge)));
  const auto last = costs.typical_of(some_of(steps.last(edge)));
  const double work = StepCosts::work_ratio(last, first);
  if (fraction(late, early) < work * work * (1 + kLeastRise)) return std::nullopt;

  // Single slow steps are incidents, and do not add to it.
  Nanos lost = 0;
  Nanos lasted = 0;
  for (const StepCosts::Cost& cost : steps.subspan(onset)) {
    add_saturating(lost, std::clamp<Nanos>(cost.ns - early, 0, std::ranges::max(after) - early));
    add_saturating(lasted, cost.ns);
  }
  Slowdown slowdown{steps[onset].step->step, gradual, early, late, lost, {}, false, false};
  const double phase_rise = place_rise(costs, first, last, slowdown);
  const bool doubtful = slowdown.throughout || phase_rise < kLargeRise;
  if (doubtful && lasted < kLeastTimeIfDoubtful) return std::nullopt;
  if (load_explains(cpu, steps.first(edge), steps.last(edge), slowdown)) return std::nullopt;
  return slowdown;
}

}  // namespace stepscope
