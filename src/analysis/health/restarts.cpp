#include "analysis/health/restarts.hpp"

#include <algorithm>

#include "analysis/health/diagnosis.hpp"
#include "base/arithmetic.hpp"

namespace stepscope {
namespace {

// Most ranks only hear that another is gone.
std::optional<Failure> cause_of_last_restart(std::span<const RankDigest> ranks) {
  const auto order = [](const AttemptDigest& each) {
    return std::pair(each.attempt, blame_of(each));
  };
  const AttemptDigest* cause = nullptr;
  for (const RankDigest& rank : ranks) {
    for (const AttemptDigest& attempt : rank.attempts) {
      if (attempt.loss && (cause == nullptr || order(attempt) > order(*cause))) cause = &attempt;
    }
  }
  return cause != nullptr ? cause->failure : std::nullopt;
}

}  // namespace

Nanos Restarts::lost_ns() const {
  Nanos lost = startup_ns;
  for (const Nanos ns : {loss.repeated_ns, loss.unfinished_ns, loss.down_ns})
    add_saturating(lost, ns);
  return lost;
}

std::optional<Restarts> sum_restarts(std::span<const RankDigest> ranks) {
  const auto count_restarts = [](const RankDigest& rank) {
    return std::ranges::count_if(rank.attempts,
                                 [](const AttemptDigest& each) { return each.loss.has_value(); });
  };
  const RankDigest& rank = *std::ranges::max_element(ranks, {}, count_restarts);
  if (rank.latest().state == State::kUnknown || count_restarts(rank) == 0) return std::nullopt;
  Restarts restarts{rank.rank, count_restarts(rank), 0, {}, rank.all.duration_ns, {}};
  bool restarted = false;
  for (const AttemptDigest& attempt : rank.attempts) {
    add_saturating(restarts.total_ns, attempt.startup_ns.value_or(0));
    if (restarted && !attempt.facts.contains(format::fact::kStage))
      add_saturating(restarts.startup_ns, attempt.startup_ns.value_or(0));
    if (!attempt.facts.contains(format::fact::kStage)) restarted = attempt.loss.has_value();
    if (attempt.loss) restarts.loss.merge(*attempt.loss);
  }
  restarts.last_failure = cause_of_last_restart(ranks);
  add_saturating(restarts.total_ns, restarts.loss.unfinished_ns);
  add_saturating(restarts.total_ns, restarts.loss.down_ns);
  return restarts;
}

}  // namespace stepscope
