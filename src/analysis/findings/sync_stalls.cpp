#include "analysis/findings/sync_stalls.hpp"

#include <algorithm>

namespace stepscope::rules {

std::optional<Found<SyncStalls>> SyncStalls::find(const Job& job) {
  const auto found = find_idle_case(job.ranks, &IdleCosts::sync);
  if (!found || found->feed.syncs.empty()) return std::nullopt;
  std::vector<SyncTotal> syncs = found->feed.syncs;
  std::ranges::stable_sort(syncs, std::greater{}, &SyncTotal::idle_ns);
  SyncStalls evidence{found->basis, {}};
  for (const SyncTotal& sync : main_culprits(syncs, &SyncTotal::idle_ns))
    evidence.syncs.push_back({sync.name, sync.calls, sync.idle_ns});
  return Found<SyncStalls>{found->affected.impact(), evidence};
}

}  // namespace stepscope::rules
