#include "analysis/digest/step_roles.hpp"

#include <algorithm>
#include <vector>

#include "base/statistics.hpp"

namespace stepscope {
namespace {

// An attempt's first step is warm-up. So are the steps right after it that take twice the typical
// time, and all steps up to one that compiles, unless four have passed without compiling. Warm-up
// ends after 20 steps or a quarter of all, whichever comes first.
std::size_t count_warmup(const Recording& recording) {
  constexpr std::size_t kSettledAfter = 4;
  constexpr std::size_t kMostSteps = 20;
  constexpr std::size_t kTypicalOf = 200;
  struct EarlyStep {
    Nanos ns;
    bool compiled;
  };
  std::vector<EarlyStep> early;
  std::vector<Nanos> times;
  for (const Step& step : recording.steps) {
    if (step.index == kTypicalOf) break;
    if (step.clock != Clock::kPending) times.push_back(step.time_ns);
    if (step.index >= std::min(kMostSteps, recording.steps.size() / 4)) continue;
    early.push_back(
        {step.time_ns, std::ranges::count(step.phases, kCompile, &model::PhaseTotal::name) > 0});
  }
  if (times.empty()) return 0;
  const Nanos typical = median(times);

  std::size_t warmup = 1;
  for (std::size_t i = 1; i < early.size(); ++i) {
    const bool still_slow = i == warmup && early[i].ns > 2 * typical;
    if (still_slow || (early[i].compiled && i - warmup < kSettledAfter)) warmup = i + 1;
  }
  return warmup;
}

}  // namespace

bool any_trains(std::span<const Recording> attempts) {
  return std::ranges::any_of(attempts, [](const Recording& attempt) {
    return attempt.stage() == "train" && !attempt.steps.empty();
  });
}

StepRoles::StepRoles(const Recording& recording, bool rank_trains)
    : counts_(recording.stage() == "train" || !rank_trains),
      warmup_steps_(count_warmup(recording)) {
  for (const Step& step : recording.steps) {
    if (step.index < warmup_steps_) continue;
    if (!warmup_end_ns_) warmup_end_ns_ = step.start_ns;
    all_profiled_ = all_profiled_ && step.profiled;
    all_planned_ = all_planned_ && is_in_planned_window(step);
    if (!all_profiled_) break;
  }
}

}  // namespace stepscope
