#include "analysis/digest/slowdown.hpp"

#include <algorithm>

#include "base/arithmetic.hpp"
#include "base/statistics.hpp"
#include "format/slowness.hpp"

namespace stepscope {
namespace {

constexpr std::size_t kFewestOnEachSide = 8;
constexpr double kLeastRise = 0.1;

// A machine that is shared gets slower and faster by itself. So a rise that is small, or alike in
// all phases, is believed only once it has lasted.
constexpr double kLargeRise = 0.5;
constexpr Nanos kLeastTimeIfDoubtful = 60 * kSecond;

std::size_t edge_size(const JudgedSteps& steps) {
  return std::min(std::max(steps.size() / 20, kFewestOnEachSide), steps.size());
}

// The position from which the most steps are above `threshold`, and before which the fewest are.
std::size_t onset_above(const JudgedSteps& steps, Nanos threshold) {
  std::size_t onset = 0;
  std::ptrdiff_t balance = 0;  // steps above it, less those below
  std::ptrdiff_t lowest = 0;
  steps.for_each([&](const JudgedStep& step) {
    balance += step.ns > threshold ? 1 : -1;
    if (balance > lowest) return;
    lowest = balance;
    onset = step.position + 1;
  });
  return onset;
}

// Divides `count` steps into up to eight parts, of five steps or more.
std::vector<StepSample> parts_of(std::size_t first, std::size_t count) {
  const std::size_t parts = std::clamp<std::size_t>(count / 5, 1, 8);
  std::vector<StepSample> samples;
  for (std::size_t i = 0; i < parts; ++i) {
    const std::size_t offset = i * count / parts;
    samples.emplace_back(first + offset, (i + 1) * count / parts - offset);
  }
  return samples;
}

// The median steps of the parts on each side of an onset.
struct OnsetLevels {
  Nanos highest_before = 0;
  Nanos lowest_after = INT64_MAX;
  Nanos highest_after = 0;
  Nanos jump = 0;  // from the eight steps before it to the eight after
};

OnsetLevels levels_around(const JudgedSteps& steps, std::size_t onset) {
  std::vector<StepSample> before = parts_of(0, onset);
  std::vector<StepSample> after = parts_of(onset, steps.size() - onset);
  StepSample just_before(onset - kFewestOnEachSide, kFewestOnEachSide);
  StepSample just_after(onset, kFewestOnEachSide);
  steps.for_each([&](const JudgedStep& step) {
    for (StepSample& part : step.position < onset ? before : after) part.add(step);
    just_before.add(step);
    just_after.add(step);
  });
  OnsetLevels levels{.jump = just_after.percentile_ns() - just_before.percentile_ns()};
  for (const StepSample& part : before)
    levels.highest_before = std::max(levels.highest_before, part.percentile_ns());
  for (const StepSample& part : after) {
    levels.lowest_after = std::min(levels.lowest_after, part.percentile_ns());
    levels.highest_after = std::max(levels.highest_after, part.percentile_ns());
  }
  return levels;
}

// Names the phase that rose most, and returns by what fraction it did.
double attribute_rise(const Recording& recording, const TypicalStep& before,
                      const TypicalStep& after, Slowdown& slowdown) {
  using Phase = TypicalStep::Phase;
  const auto rise = [&](const Phase& phase) {
    return phase.total_ns() - before.phase(phase.name).total_ns();
  };
  const Phase top = std::ranges::max(after.phases, {}, rise);
  slowdown.phase = recording.names[top.name];
  slowdown.waited = 2 * (top.wait_ns - before.phase(top.name).wait_ns) > rise(top);

  Nanos rest_before = 0;
  Nanos rest_rise = 0;
  for (const Phase& phase : after.phases) {
    if (phase.name == top.name) continue;
    rest_before += before.phase(phase.name).own_ns;
    rest_rise += phase.own_ns - before.phase(phase.name).own_ns;
  }
  const Nanos all_rise = slowdown.after_ns - slowdown.before_ns;
  const double rest_fraction = fraction(rest_rise, rest_before);
  // The machine may slow down as well as the job, so a large rise beyond the machine's still
  // counts.
  const double beyond_rest = fraction(slowdown.after_ns, slowdown.before_ns) / (1 + rest_fraction);
  slowdown.throughout = 10 * rest_before > slowdown.before_ns &&
                        rest_fraction > fraction(all_rise, slowdown.before_ns) / 3 &&
                        beyond_rest < 1 + kLargeRise;
  return fraction(rise(top), std::max<Nanos>(top.total_ns() - rise(top), 1));
}

// On a busy machine, only a large rise beyond what the load explains is the job's own.
bool load_explains(const CpuUse& before, const CpuUse& after, const Slowdown& slowdown) {
  if (!after.is_contended()) return false;
  // Other ranks on the machine are held up as well, by a time that this one cannot see.
  return slowdown.waited || own_change_ns(before, after) <
                                std::max(kLargeRise * before.net_ns(), after.core_wait_ns / 2);
}

}  // namespace

void StepSample::add(const JudgedStep& step) {
  constexpr std::size_t kMostKept = 31;
  if (step.position < first_ || step.position >= first_ + count_) return;
  cpu_.add(step.cpu);
  if (step.position != next_) return;
  steps_.push_back(step);
  next_ = first_ + steps_.size() * count_ / std::min(count_, kMostKept);
}

Nanos StepSample::percentile_ns(std::size_t percent) const {
  std::vector<Nanos> times(steps_.size());
  std::ranges::transform(steps_, times.begin(), &JudgedStep::ns);
  return times.empty() ? 0 : percentile(times, percent);
}

TypicalStep StepSample::typical() const {
  std::vector<const JudgedStep*> steps(steps_.size());
  std::ranges::transform(steps_, steps.begin(), [](const JudgedStep& step) { return &step; });
  return TypicalStep(steps);
}

SlowdownFinder::SlowdownFinder(const JudgedSteps& steps)
    : steps_(steps),
      first_(0, edge_size(steps)),
      last_(steps.size() - edge_size(steps), edge_size(steps)) {}

void SlowdownFinder::add(const JudgedStep& step) {
  first_.add(step);
  last_.add(step);
}

std::optional<Slowdown> SlowdownFinder::finish() const {
  if (steps_.size() < 2 * kFewestOnEachSide) return std::nullopt;
  const Nanos early = first_.percentile_ns();
  const Nanos late = last_.percentile_ns();
  const Nanos rise = late - early;
  if (rise < kMillisecond || fraction(rise, early) < kLeastRise) return std::nullopt;
  const TypicalStep first = first_.typical();
  const TypicalStep last = last_.typical();
  const double work = last.work_ratio(first);
  if (fraction(late, early) < work * work * (1 + kLeastRise)) return std::nullopt;

  std::size_t onset = onset_above(steps_, early + rise / 2);
  if (onset < kFewestOnEachSide || onset + kFewestOnEachSide > steps_.size()) return std::nullopt;
  const OnsetLevels levels = levels_around(steps_, onset);
  if (levels.highest_before >= levels.lowest_after) return std::nullopt;
  const bool gradual = levels.jump < rise / 2;
  if (gradual) {
    const Nanos scatter = first_.percentile_ns(75) - early;
    onset = onset_above(steps_, early + std::min(std::max(scatter, rise / 20), rise / 2));
  }

  Slowdown slowdown{0, gradual, early, late, 0, {}, false, false};
  // Single slow steps are incidents, and do not add to the loss.
  const Nanos most_lost = std::max<Nanos>(levels.highest_after - early, 0);
  Nanos lasted = 0;
  steps_.for_each([&](const JudgedStep& step) {
    if (step.position < onset) return;
    if (step.position == onset) slowdown.from_step = step.step;
    add_saturating(slowdown.lost_ns, std::clamp<Nanos>(step.ns - early, 0, most_lost));
    add_saturating(lasted, step.ns);
  });
  const double phase_rise = attribute_rise(steps_.recording(), first, last, slowdown);
  const bool doubtful = slowdown.throughout || phase_rise < kLargeRise;
  if (doubtful && lasted < kLeastTimeIfDoubtful) return std::nullopt;
  if (load_explains(first_.cpu_per_step(), last_.cpu_per_step(), slowdown)) return std::nullopt;
  return slowdown;
}

}  // namespace stepscope
