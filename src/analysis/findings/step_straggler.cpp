#include "analysis/findings/step_straggler.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "analysis/findings/lateness.hpp"
#include "base/arithmetic.hpp"
#include "base/units.hpp"

namespace stepscope {
namespace {

// Ranks that do the same work, attempt by attempt. A pipeline's stages differ by design.
std::vector<std::vector<Peer>> like_ranks(std::span<const RankDigest> ranks) {
  std::map<std::pair<std::size_t, std::string>, std::vector<Peer>> groups;
  for (const RankDigest& rank : ranks) {
    for (std::size_t i = 0; i < rank.attempts.size(); ++i) {
      const AttemptDigest& attempt = rank.attempts[i];
      const auto stage = attempt.facts.text(format::fact::kPipelineStage);
      const bool unknown_role = !stage && attempt.facts.contains(format::fact::kPointToPoint);
      if (attempt.history.steps < kStepsToJudge || unknown_role) continue;
      groups[{rank.attempts.size() - i, stage.value_or("")}].push_back(
          {&rank, &attempt.history.blocks});
    }
  }
  std::vector<std::vector<Peer>> found;
  for (auto& [key, peers] : groups) {
    if (peers.size() > 1) found.push_back(std::move(peers));
  }
  return found;
}

double least_core_wait(std::span<const Peer> peers) {
  double least = 1;
  for (const Peer& peer : peers) least = std::min(least, core_wait_share(*peer.rank));
  return least;
}

std::string name_late_ranks(std::span<const RankDigest> ranks, const Affected& late) {
  if (late.ranks.size() == 1)
    return fmt::format("R{} arrives", rank_and_host(*late.worst).substr(1));
  std::set<std::optional<std::string>> hosts;
  for (const RankDigest& rank : ranks) {
    if (std::ranges::binary_search(late.ranks, rank.rank))
      hosts.insert(rank.latest().facts.text(format::fact::kHost));
  }
  const auto& host = *hosts.begin();
  return fmt::format("R{}{} arrive", format_ranks(late.ranks).substr(1),
                     hosts.size() == 1 && host ? ", all on " + *host + "," : "");
}

}  // namespace

std::string advise_on_late_phase(const RankDigest& rank, std::string_view phase) {
  const auto is = [&](NameId name) { return phase == kBuiltinNames.at(name); };
  return fmt::format(
      "It is in `{}` that {} takes longer. Check {}.", phase, rank_and_host(rank),
      is(kData) ? "its share of the data, its storage and the cores of its loader"
      : is(kForward) || is(kBackward)
          ? "that its batches are no larger, its device's clocks, and who shares its cores"
          : "what it alone does there, such as logging, and who shares its cores");
}

std::optional<Finding> find_step_straggler(std::span<const RankDigest> ranks) {
  std::map<const RankDigest*, Late> worst;
  std::map<const RankDigest*, double> costs;
  for (const std::vector<Peer>& peers : like_ranks(ranks)) {
    const double least_wait = least_core_wait(peers);
    for (Late& late : late_among(peers)) {
      const JudgedPart judged = judged_part(*late.rank);
      // A rank that is late because it has no core is named by the verdict on a busy machine.
      const double starved = std::max(judged.cpu.core_wait_share() - least_wait, 0.0);
      costs[late.rank] += std::max(late.ns / static_cast<double>(judged.duration_ns) -
                                       (judged.cpu.is_contended() ? starved : 0),
                                   0.0);
      if (Late& known = worst[late.rank]; late.ns > known.ns) known = std::move(late);
    }
  }
  const Affected affected =
      find_most_delayed_ranks(ranks, [&](const RankDigest& rank) { return costs[&rank]; });
  if (affected.worst == nullptr) return std::nullopt;
  const Late& late = worst[affected.worst];
  Finding finding = affected.finding(
      "straggler", late.phase,
      fmt::format("{} last at collectives{}, by {} a step, and the others wait: {} of step time.",
                  name_late_ranks(ranks, affected),
                  late.from_step ? fmt::format(" from step {} on", *late.from_step) : "",
                  format_duration(std::llround(late.ns / late.steps)),
                  format_percent(affected.cost)),
      advise_on_late_phase(*affected.worst, late.phase));
  finding.from_step = late.from_step;
  return finding;
}

std::optional<Finding> find_recurring_straggler(std::span<const RankDigest> ranks,
                                                std::span<const Incident> incidents) {
  constexpr std::int64_t kOften = 3;
  std::set<std::tuple<int, std::int64_t, int>> awaited;
  for (const Incident& incident : incidents) {
    if (!incident.peer) continue;
    for (const std::int64_t step : {incident.step, incident.step - 1})
      awaited.insert({incident.attempt, step, *incident.peer});
  }
  struct Delays {
    std::int64_t count = 0;
    Totals<Nanos> phases;
  };
  std::map<int, Delays> delays;
  for (const Incident& incident : incidents) {
    if (incident.waited || incident.contended || !is_own_work(incident.phase) ||
        incident.phase == kBuiltinNames[kGc] ||
        !awaited.contains({incident.attempt, incident.step, incident.rank})) {
      continue;
    }
    ++delays[incident.rank].count;
    delays[incident.rank].phases.add(incident.phase,
                                     std::min(incident.excess_ns, format::PhaseTime::kMaxNs));
  }
  const Affected affected = find_most_delayed_ranks(ranks, [&](const RankDigest& rank) {
    const Delays& own = delays[rank.rank];
    return own.count < kOften ? 0 : fraction(own.phases.sum(), judged_part(rank).duration_ns);
  });
  // Ranks that take turns are not at fault themselves.
  if (affected.worst == nullptr || 2 * affected.ranks.size() > ranks.size()) return std::nullopt;
  const Delays& own = delays[affected.worst->rank];
  const std::string phase =
      std::ranges::max(own.phases, {}, &Totals<Nanos>::value_type::second).first;
  return affected.finding(
      "straggler", phase,
      fmt::format("{} last at collectives in {}, and the others wait: {} of step time.",
                  name_late_ranks(ranks, affected), counted(own.count, "slow step"),
                  format_percent(affected.cost)),
      advise_on_late_phase(*affected.worst, phase));
}

std::string straggler_blind_spot(std::span<const RankDigest> ranks) {
  const auto is_judged = [](const RankDigest& rank) {
    return rank.latest().history.steps >= kStepsToJudge;
  };
  if (std::ranges::count_if(ranks, is_judged) < 2) return "";
  const auto groups = like_ranks(ranks);
  if (groups.empty()) {
    return "Cannot tell whether a rank straggles: these ranks form a pipeline, and no two are "
           "known "
           "to do the same work.";
  }
  const auto sees_no_wait = [](const Peer& peer) {
    return peer.blocks->hides_all_waits() &&
           std::ranges::count(peer.blocks->phases, kBuiltinNames[kBackward]) > 0;
  };
  const auto has_window = [](const RankDigest& rank) { return rank.traces != nullptr; };
  if (!std::ranges::all_of(groups.front(), sees_no_wait) || std::ranges::all_of(ranks, has_window))
    return "";
  return "Cannot tell whether a rank straggles in `backward`: no wait for other ranks was seen "
         "there. A window on all ranks, as from `stepscope capture`, shows their collectives.";
}

}  // namespace stepscope
