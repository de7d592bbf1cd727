#include "analysis/digest/restart_loss.hpp"

#include <algorithm>

#include "base/arithmetic.hpp"
#include "base/step_range.hpp"

namespace stepscope {
namespace {

// Adds a range to others that rise and do not touch.
void cover(std::vector<StepRange>& ranges, StepRange range) {
  std::erase_if(ranges, [&](const StepRange& other) {
    if (other.end < range.start || range.end < other.start) return false;
    range = {std::min(range.start, other.start), std::max(range.end, other.end)};
    return true;
  });
  ranges.insert(std::ranges::upper_bound(ranges, range.start, {}, &StepRange::start), range);
}

std::optional<Nanos> wall_time(const Recording& attempt, std::optional<Nanos> monotonic) {
  const auto offset = attempt.facts.number(format::fact::kWallOffset);
  Nanos wall = 0;
  if (!monotonic || !offset || __builtin_add_overflow(*monotonic, *offset, &wall))
    return std::nullopt;
  return wall;
}

// The pulse is finer than the heartbeat, but its wall time is wrong if the clock was set since.
Nanos last_sign_of(const Recording& attempt, const Vitals& vitals) {
  const Nanos heartbeat = vitals.heartbeat_wall_ns;
  const Nanos beat = vitals.pulse ? wall_time(attempt, vitals.pulse->beat_ns).value_or(0) : 0;
  return beat > heartbeat && beat - heartbeat < kSecond ? beat : heartbeat;
}

// Another job in the same directory, as against the rest of this one.
bool begins_anew(const Recording& attempt, const Recording& next) {
  return !attempt.failure && !attempt.steps.empty() && !next.steps.empty() &&
         next.steps.front().step <= attempt.steps.front().step;
}

RestartLoss loss_of(const Recording& attempt, const Recording& next,
                    std::span<const StepRange> done_later) {
  RestartLoss loss;
  for (const Step& step : attempt.steps) {
    const auto range = std::ranges::upper_bound(done_later, step.step, {}, &StepRange::end);
    if (range == done_later.end() || !range->contains(step.step)) continue;
    ++loss.repeated_steps;
    add_saturating(loss.repeated_ns, attempt.time_of(step));
  }
  if (!attempt.vitals) return loss;
  if (const auto& pulse = attempt.vitals->pulse; pulse && attempt.failure) {
    loss.unfinished_ns = std::max<Nanos>(pulse->beat_ns - pulse->step_start_ns, 0);
  }
  if (const auto born = wall_time(next, next.facts.number(format::fact::kProcessStart))) {
    const Nanos last_sign = last_sign_of(attempt, *attempt.vitals);
    loss.down_ns = std::max(*born, last_sign) - last_sign;
  }
  return loss;
}

}  // namespace

std::vector<std::optional<RestartLoss>> find_restart_losses(std::span<const Recording> attempts) {
  std::vector<std::optional<RestartLoss>> losses(attempts.size());
  std::vector<StepRange> done_later;
  const Recording* next = nullptr;
  for (std::size_t i = attempts.size(); i-- > 0;) {
    const Recording& attempt = attempts[i];
    if (attempt.stage() != "train") continue;
    if (next != nullptr && begins_anew(attempt, *next)) {
      next = nullptr;
      done_later.clear();
    }
    if (next != nullptr) losses[i] = loss_of(attempt, *next, done_later);
    next = &attempt;
    if (attempt.steps.empty() || attempt.steps.back().step < attempt.steps.front().step) continue;
    cover(done_later, {attempt.steps.front().step, attempt.steps.back().step + 1});
  }
  return losses;
}

}  // namespace stepscope
