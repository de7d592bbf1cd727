#include "analysis/findings/imbalance.hpp"

#include <algorithm>

namespace stepscope::rules {
namespace {

constexpr double kOutOfBalance = 0.25;

bool is_pipeline_stage(const RankDigest& rank) {
  const Facts& facts = rank.latest().facts;
  const char* unstated = facts.contains(format::fact::kPointToPoint) ? "" : "/1";
  return !facts.text(format::fact::kPipelineStage).value_or(unstated).ends_with("/1");
}

}  // namespace

std::optional<Found<Imbalance>> Imbalance::find(const Job& job) {
  // Another problem shifts the shares, and a pipeline's stages differ by design.
  const auto costs_time = [](const Impact& impact) { return impact.cost_fraction > 0; };
  if (std::ranges::any_of(job.earlier, costs_time) ||
      std::ranges::any_of(job.ranks, is_pipeline_stage))
    return std::nullopt;
  RankSet ranks;
  for (const RankDigest& rank : job.ranks) {
    if (rank.steady.step_count >= kStepsToJudge) ranks.push_back(&rank);
  }
  if (ranks.size() < 2) return std::nullopt;
  // An imbalance shows only in the phases in which nobody waits.
  for (const NameId id : {kForward, kOptimizer, kOther}) {
    const std::string_view phase = kBuiltinNames.at(id);
    std::vector<std::pair<double, const RankDigest*>> shares;
    shares.reserve(ranks.size());
    for (const RankDigest* rank : ranks) shares.emplace_back(usual_share(*rank, phase), rank);
    std::ranges::sort(shares);
    const double typical = shares[(shares.size() - 1) / 2].first;
    const auto [most, rank] = shares.back();
    if (most - typical < kOutOfBalance + core_wait_share(*rank)) continue;
    return Found<Imbalance>{{{rank->rank}, rank->rank, most - typical, std::string(phase)},
                            {most, typical}};
  }
  return std::nullopt;
}

}  // namespace stepscope::rules
