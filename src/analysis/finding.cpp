#include "analysis/finding.hpp"

#include <fmt/format.h>

#include <cmath>

#include "base/units.hpp"

namespace stepscope {

Finding Affected::finding(std::string kind, std::string phase, std::string message,
                          std::string advice) const {
  return {std::move(kind),   ranks,      std::move(phase), cost, std::move(message),
          std::move(advice), worst->rank};
}

Affected find_affected(std::span<const RankDigest> ranks,
                       const std::function<double(const RankDigest&)>& cost_of) {
  Affected affected;
  for (const RankDigest& rank : ranks) {
    const double cost = cost_of(rank);
    if (cost < kFindingThreshold) continue;
    affected.ranks.push_back(rank.rank);
    if (cost <= affected.cost) continue;
    affected.cost = cost;
    affected.worst = &rank;
  }
  if (affected.worst == nullptr || ranks.size() == 1) return affected;
  affected.where = " on " + format_ranks(affected.ranks);
  if (affected.ranks.size() > 1)
    affected.where += fmt::format(", most on rank {}", affected.worst->rank);
  return affected;
}

std::string describe_cost(double cost, Nanos duration_ns, std::int64_t steps) {
  if (steps == 0)
    return fmt::format("{} of the {} traced", format_percent(cost), format_duration(duration_ns));
  const Nanos step_ns = duration_ns / steps;
  return fmt::format("{} of step time, {} of each {} step", format_percent(cost),
                     format_duration(std::llround(cost * static_cast<double>(step_ns))),
                     format_duration(step_ns));
}

}  // namespace stepscope
