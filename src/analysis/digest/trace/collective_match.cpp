#include "analysis/digest/trace/collective_match.hpp"

#include <algorithm>
#include <map>
#include <tuple>

#include "base/statistics.hpp"

namespace stepscope {
namespace {

// A rank whose count differs was cut short or is in another group, and its calls match nothing.
void keep_commonest_count(std::vector<MatchedCalls::Member>& members) {
  std::map<std::size_t, std::size_t> ranks_with;
  for (const auto& member : members) ++ranks_with[member.calls.size()];
  const std::size_t count = std::ranges::max_element(ranks_with, {}, [](const auto& entry) {
                              return entry.second;
                            })->first;
  std::erase_if(members, [&](const auto& member) { return member.calls.size() != count; });
}

Nanos significant_median(std::vector<Nanos> differences) {
  constexpr Nanos kEndsScatterBy = 100'000;
  const Nanos middle = median(differences);
  for (Nanos& difference : differences) difference = std::abs(difference - middle);
  return std::abs(middle) > kEndsScatterBy && std::abs(middle) / 3 > median(differences) ? middle
                                                                                         : 0;
}

}  // namespace

std::vector<MatchedCalls> match_collectives(std::span<const RankDigest> ranks) {
  using Kind = std::tuple<std::string_view, std::string_view, std::string_view>;
  std::map<Kind, std::map<std::optional<std::int64_t>, MatchedCalls>> all;
  for (std::size_t rank = 0; rank < ranks.size(); ++rank) {
    const TraceDigest* trace = ranks[rank].traces.get();
    if (trace == nullptr) continue;
    for (const CollectiveSeries& series : trace->collectives) {
      // The stages of a pipeline wait for each other by design.
      if (series.coupling == model::Coupling::kPointToPoint) continue;
      if (series.coupling == model::Coupling::kOneSided) continue;
      auto& by_step = all[{series.library, series.operation, series.group}];
      for (const CollectiveCall& call : series.calls) {
        // Before the first step, ranks may have begun to record at different calls.
        if (!call.step && !trace->steps.empty()) continue;
        auto& members = by_step.try_emplace(call.step, MatchedCalls{&series, call.step, {}})
                            .first->second.members;
        if (members.empty() || members.back().rank != rank) members.push_back({rank, {}});
        members.back().calls.push_back(
            {trace->unix_ns(call.arrival_ns), trace->unix_ns(call.end_ns)});
      }
    }
  }
  std::vector<MatchedCalls> matched;
  for (auto& kind : all) {
    for (auto& [step, calls] : kind.second) {
      keep_commonest_count(calls.members);
      if (calls.members.size() > 1) matched.push_back(std::move(calls));
    }
  }
  return matched;
}

// Ranks that share no group with the first are reached through those that do, round by round.
std::vector<Nanos> find_clock_shifts(std::span<const MatchedCalls> matched, std::size_t ranks) {
  std::vector<Nanos> shifts(ranks);
  if (matched.empty()) return shifts;
  std::vector<bool> known(ranks);
  const auto first_rank = [](const MatchedCalls& calls) { return calls.members.front().rank; };
  known[first_rank(*std::ranges::min_element(matched, {}, first_rank))] = true;
  const auto is_known = [&](const MatchedCalls::Member& member) -> bool {
    return known[member.rank];
  };
  for (bool grew = true; grew;) {
    std::map<std::size_t, std::vector<Nanos>> differences;
    for (const MatchedCalls& calls : matched) {
      const auto anchor = std::ranges::find_if(calls.members, is_known);
      if (anchor == calls.members.end()) continue;
      if (calls.series->coupling != model::Coupling::kEndTogether) continue;
      for (const auto& member : calls.members) {
        if (is_known(member)) continue;
        std::vector<Nanos>& own = differences[member.rank];
        for (std::size_t n = 0; n < member.calls.size(); ++n) {
          own.push_back(anchor->calls[n].end_ns - member.calls[n].end_ns + shifts[anchor->rank]);
        }
      }
    }
    grew = !differences.empty();
    for (auto& [rank, own] : differences) {
      shifts[rank] = significant_median(std::move(own));
      known[rank] = true;
    }
  }
  return shifts;
}

}  // namespace stepscope
