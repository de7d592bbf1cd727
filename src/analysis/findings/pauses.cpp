#include "analysis/findings/pauses.hpp"

namespace stepscope::rules {

std::optional<Found<PauseFigures>> find_pauses(const Job& job, NameId phase) {
  const Affected affected = find_affected(job.ranks, [&](const RankDigest& rank) {
    return lasting_share_of(judged_part(rank), phase);
  });
  if (affected.worst == nullptr) return std::nullopt;
  const Pauses pauses = judged_part(*affected.worst).pauses.at(phase);
  return Found<PauseFigures>{affected.impact(kBuiltinNames.at(phase)),
                             {pauses.count, pauses.total_ns, pauses.longest_ns}};
}

}  // namespace stepscope::rules
