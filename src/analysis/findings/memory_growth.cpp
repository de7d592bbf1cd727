#include "analysis/findings/memory_growth.hpp"

namespace stepscope::rules {
namespace {

// No job lasts so long that slower growth would end it.
constexpr Nanos kHarmlessBeyond = kSecond * 3600 * 24 * 90;

Nanos time_left(const MemoryDigest& memory) {
  return memory.runs_out_in().value_or(kHarmlessBeyond);
}

}  // namespace

std::optional<Found<MemoryGrowth>> MemoryGrowth::find(const Job& job) {
  Impact impact;
  const MemoryDigest* worst = nullptr;
  for (const RankDigest& rank : job.ranks) {
    for (const MemoryDigest& memory : rank.memory) {
      if (!memory.trend || !memory.trend->is_growth() || time_left(memory) > kHarmlessBeyond)
        continue;
      if (impact.ranks.empty() || impact.ranks.back() != rank.rank)
        impact.ranks.push_back(rank.rank);
      if (worst != nullptr && time_left(*worst) <= time_left(memory)) continue;
      worst = &memory;
      impact.worst_rank = rank.rank;
    }
  }
  if (worst == nullptr || !worst->trend) return std::nullopt;
  return Found<MemoryGrowth>{impact,
                             {worst->place, *worst->trend, worst->headroom, worst->runs_out_in(),
                              worst->is_host() && worst->peak_beside.has_value()}};
}

}  // namespace stepscope::rules
