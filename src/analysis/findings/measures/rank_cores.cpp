#include "analysis/findings/measures/rank_cores.hpp"

#include "format/loader_facts.hpp"

namespace stepscope {
namespace {

std::int64_t ranks_on_same_cores(const Facts& own, std::span<const RankDigest> ranks) {
  namespace fact = format::fact;
  std::int64_t recorded = 0;
  std::int64_t alike = 0;
  for (const RankDigest& other : ranks) {
    const Facts& facts = other.latest().facts;
    if (facts.text(fact::kHost) != own.text(fact::kHost)) continue;
    ++recorded;
    if (facts.text(fact::kCoreList) == own.text(fact::kCoreList)) ++alike;
  }
  if (recorded == 1 && own.contains(fact::kCoresBound)) return 1;
  // Ranks that left no recording are taken to be placed like those that did.
  const std::int64_t local = std::clamp<std::int64_t>(own.number(fact::kLocalWorldSize).value_or(1),
                                                      recorded, std::int64_t{INT32_MAX});
  return alike * local / recorded;
}

}  // namespace

std::int64_t own_cores(const RankDigest& rank, std::span<const RankDigest> ranks) {
  const Facts& facts = rank.latest().facts;
  return std::max<std::int64_t>(
      facts.number(format::fact::kCores).value_or(1) / ranks_on_same_cores(facts, ranks), 1);
}

}  // namespace stepscope
