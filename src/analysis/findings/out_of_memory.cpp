#include "analysis/findings/out_of_memory.hpp"

namespace stepscope::rules {

std::optional<Found<OutOfMemory>> OutOfMemory::find(const Job& job) {
  std::optional<Found<OutOfMemory>> found;
  for (const RankDigest& rank : job.ranks) {
    const auto& error = rank.latest().out_of_memory;
    const auto& failure = rank.latest().failure;
    if (!error || !failure) continue;
    if (found) {
      found->ranks.push_back(rank.rank);
      continue;
    }
    const std::int64_t unused =
        error->allocated && error->reserved ? *error->reserved - *error->allocated : 0;
    const bool is_fragmented = error->requested && unused > *error->requested;
    found = Found<OutOfMemory>{
        {.ranks = {rank.rank},
         .worst_rank = rank.rank,
         .phase = failure->phase.value_or(""),
         .urgency = Urgency::kEndsJob},
        {*error, failure->step, is_fragmented ? std::optional(unused) : std::nullopt}};
  }
  return found;
}

}  // namespace stepscope::rules
