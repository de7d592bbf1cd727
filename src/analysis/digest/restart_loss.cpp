#include "analysis/digest/restart_loss.hpp"

#include <algorithm>
#include <map>

#include "base/arithmetic.hpp"
#include "base/step_range.hpp"

namespace stepscope {
namespace {

// A set of step numbers.
class StepSet {
 public:
  void add(StepRange range) {
    auto other = starts_by_end_.lower_bound(range.start);
    while (other != starts_by_end_.end() && other->second <= range.end) {
      range = {std::min(range.start, other->second), std::max(range.end, other->first)};
      other = starts_by_end_.erase(other);
    }
    starts_by_end_.emplace(range.end, range.start);
  }

  bool contains(std::int64_t step) const {
    const auto range = starts_by_end_.upper_bound(step);
    return range != starts_by_end_.end() && range->second <= step;
  }

 private:
  std::map<std::int64_t, std::int64_t> starts_by_end_;  // of ranges that do not touch
};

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

// Whether `next` is another job in the same directory, and not the rest of this one.
bool begins_anew(const Recording& attempt, const Recording& next) {
  return !attempt.failure && !attempt.steps.empty() && !next.steps.empty() &&
         next.steps.front().step <= attempt.steps.front().step;
}

RestartLoss loss_of(const Recording& attempt, const Recording& next, const StepSet& done_later) {
  RestartLoss loss;
  for (const Step& step : attempt.steps) {
    if (!done_later.contains(step.step)) continue;
    ++loss.repeated_steps;
    add_saturating(loss.repeated_ns, step.time_ns);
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

void RestartLoss::merge(const RestartLoss& other) {
  repeated_steps += other.repeated_steps;
  add_saturating(repeated_ns, other.repeated_ns);
  add_saturating(unfinished_ns, other.unfinished_ns);
  add_saturating(down_ns, other.down_ns);
}

std::vector<std::optional<RestartLoss>> find_restart_losses(std::span<const Recording> attempts) {
  std::vector<std::optional<RestartLoss>> losses(attempts.size());
  StepSet done_later;
  const Recording* next = nullptr;
  for (std::size_t i = attempts.size(); i-- > 0;) {
    const Recording& attempt = attempts[i];
    if (attempt.stage() != "train") continue;
    if (next != nullptr && begins_anew(attempt, *next)) {
      next = nullptr;
      done_later = {};
    }
    if (next != nullptr) losses[i] = loss_of(attempt, *next, done_later);
    next = &attempt;
    if (attempt.steps.empty() || attempt.steps.back().step < attempt.steps.front().step) continue;
    done_later.add({attempt.steps.front().step, attempt.steps.back().step + 1});
  }
  return losses;
}

}  // namespace stepscope
