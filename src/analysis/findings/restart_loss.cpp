#include "analysis/findings/restart_loss.hpp"

#include "base/arithmetic.hpp"

namespace stepscope::rules {

std::optional<Found<RestartLoss>> RestartLoss::find(const Job& job) {
  if (!job.restarts) return std::nullopt;
  const Restarts& restarts = *job.restarts;
  const double cost = fraction(restarts.lost_ns(), restarts.total_ns);
  if (cost < kFindingThreshold) return std::nullopt;
  Impact impact{{}, restarts.rank, cost};
  impact.urgency = Urgency::kBetweenSteps;
  for (const RankDigest& rank : job.ranks) {
    if (rank.attempts.size() > 1) impact.ranks.push_back(rank.rank);
  }
  return Found<RestartLoss>{impact, {restarts}};
}

}  // namespace stepscope::rules
