#include "analysis/findings/finding.hpp"

#include <fmt/format.h>

#include <cmath>

#include "base/arithmetic.hpp"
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
    if (cost < finding_threshold(rank)) continue;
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

Affected find_most_delayed_ranks(std::span<const RankDigest> ranks,
                                 const std::function<double(const RankDigest&)>& cost_of) {
  const double most = find_affected(ranks, cost_of).cost;
  return find_affected(ranks, [&](const RankDigest& rank) {
    const double cost = cost_of(rank);
    return cost >= 0.75 * most ? cost : 0;
  });
}

std::string rank_and_host(const RankDigest& rank) {
  const auto host = rank.latest().facts.text(format::fact::kHost);
  return fmt::format("rank {}{}", rank.rank, host ? " on " + *host : "");
}

JudgedPart judged_part(const RankDigest& rank) {
  JudgedPart part;
  for (const AttemptDigest& attempt : rank.attempts) {
    part.steps += attempt.history.steps;
    add_saturating(part.duration_ns, attempt.history.duration_ns);
    part.cpu.add(attempt.history.cpu);
    for (std::size_t i = 0; i < part.pauses.size(); ++i)
      part.pauses.at(i).add(attempt.history.pauses.at(i));
  }
  return part;
}

double core_wait_share(const RankDigest& rank) { return judged_part(rank).cpu.core_wait_share(); }

double finding_threshold(const RankDigest& rank) {
  constexpr double kUnevenPart = 0.1;
  const CpuUse cpu = judged_part(rank).cpu;
  return kFindingThreshold + (cpu.is_contended() ? kUnevenPart * cpu.core_wait_share() : 0);
}

double lasting_share_of(const JudgedPart& judged, NameId phase) {
  const Pauses& pauses = judged.pauses.at(phase);
  const double rest =
      fraction(pauses.total_ns - pauses.longest_ns, judged.duration_ns - pauses.longest_ns);
  if (judged.steps < kStepsToJudge || (pauses.is_one_off() && rest < kFindingThreshold)) return 0;
  return fraction(pauses.total_ns, judged.duration_ns);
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
