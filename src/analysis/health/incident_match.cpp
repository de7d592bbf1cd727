// The reduce step of incidents: whose slow step the others waited for.
#include <algorithm>
#include <map>

#include "analysis/health/incident_match.hpp"

namespace stepscope {
namespace {

// Ranks that joined late count their attempts differently, but all share the last.
using Moment = std::pair<std::size_t, std::int64_t>;  // attempts before the last, and the step

// Where waits are not measured, they are likelier in some phases than in others.
int likelihood_of_wait(const SlowStep& slow) {
  constexpr auto kPlaces = std::to_array({kOptimizer, kForward, kReplay, kBackward});
  if (slow.incident.waited) return kPlaces.size() + 1;
  for (std::size_t i = 0; slow.may_hide_wait && i < kPlaces.size(); ++i) {
    if (slow.incident.phase == kBuiltinNames.at(kPlaces.at(i))) return static_cast<int>(i) + 1;
  }
  return 0;
}

bool held_up(const SlowStep& culprit, const SlowStep& waiter) {
  return culprit.incident.rank != waiter.incident.rank &&
         likelihood_of_wait(culprit) < likelihood_of_wait(waiter) &&
         2 * culprit.incident.excess_ns >= waiter.incident.excess_ns;
}

template <typename Visit>
void for_each_slow_step(std::span<const RankDigest> ranks, Visit&& visit) {
  for (const RankDigest& rank : ranks) {
    for (std::size_t i = 0; i < rank.attempts.size(); ++i) {
      for (const SlowStep& slow : rank.attempts[i].history.slow_steps) {
        visit(Moment{rank.attempts.size() - 1 - i, slow.incident.step}, slow);
      }
    }
  }
}

// A rank stands still while it opens or closes a window, and the others wait for it.
std::vector<std::pair<std::int64_t, std::int64_t>> steps_near_windows(
    std::span<const RankDigest> ranks) {
  std::vector<std::pair<std::int64_t, std::int64_t>> ranges;
  for (const RankDigest& rank : ranks) {
    for (const WindowDigest& window : rank.windows) {
      ranges.emplace_back(window.first_step.value_or(0), window.last_step.value_or(0));
    }
  }
  std::ranges::sort(ranges);
  ranges.erase(std::unique(ranges.begin(), ranges.end()), ranges.end());
  return ranges;
}

}  // namespace

std::vector<Incident> match_incidents(std::span<const RankDigest> ranks) {
  // Of each moment, the slow step that looks least like a wait.
  std::map<Moment, const SlowStep*> suspects;
  const auto innocence = [](const SlowStep* slow) {
    return std::pair(likelihood_of_wait(*slow), -slow->incident.excess_ns);
  };
  for_each_slow_step(ranks, [&](Moment moment, const SlowStep& slow) {
    const SlowStep*& suspect = suspects[moment];
    if (suspect == nullptr || innocence(&slow) < innocence(suspect)) suspect = &slow;
  });
  // What follows a step's last collective holds the others up in their next step.
  const auto culprit_of = [&](Moment moment, const SlowStep& slow) -> const SlowStep* {
    for (const std::int64_t step : {moment.second, moment.second - 1}) {
      const auto found = suspects.find({moment.first, step});
      if (found != suspects.end() && held_up(*found->second, slow)) return found->second;
    }
    return nullptr;
  };

  const auto windows = steps_near_windows(ranks);
  std::map<const SlowStep*, std::optional<int>> peers;
  for_each_slow_step(ranks, [&](Moment moment, const SlowStep& slow) {
    if (slow.standing != SlowStep::Standing::kIncident) return;
    if (const SlowStep* culprit = culprit_of(moment, slow)) {
      if (culprit->standing == SlowStep::Standing::kExcused) return;
      peers[&slow] = culprit->incident.rank;
      peers.try_emplace(culprit);
      return;
    }
    const auto is_near = [step = moment.second](const auto& window) {
      return step + 2 >= window.first && step - 1 <= window.second;
    };
    if (!slow.incident.waited || std::ranges::none_of(windows, is_near)) peers.try_emplace(&slow);
  });

  std::vector<Incident> incidents;
  incidents.reserve(peers.size());
  for (const auto& [slow, peer] : peers) {
    Incident& incident = incidents.emplace_back(slow->incident);
    incident.peer = peer;
    incident.waited |= peer.has_value();
  }
  std::ranges::sort(incidents, {}, [](const Incident& incident) {
    return std::tuple(incident.attempt, incident.step, incident.rank);
  });
  return incidents;
}

std::vector<JobIncident> group_incidents(std::span<const Incident> incidents) {
  std::vector<JobIncident> groups;
  std::map<std::tuple<int, std::int64_t, std::string_view>, std::size_t> by_cause;
  std::map<std::tuple<int, std::int64_t, int>, std::size_t> by_rank;
  for (const bool waiters : {false, true}) {
    for (const Incident& incident : incidents) {
      if (incident.peer.has_value() != waiters) continue;
      auto culprit = by_rank.end();
      for (const std::int64_t step : {incident.step - 1, incident.step}) {
        const auto found = by_rank.find({incident.attempt, step, incident.peer.value_or(-1)});
        if (found != by_rank.end()) culprit = found;
      }
      const std::size_t place =
          culprit != by_rank.end()
              ? culprit->second
              : by_cause
                    .try_emplace({incident.attempt, incident.step, incident.cause()}, groups.size())
                    .first->second;
      if (!waiters) by_rank[{incident.attempt, incident.step, incident.rank}] = place;
      if (place == groups.size()) {
        groups.push_back({&incident, {}});
        continue;
      }
      JobIncident& group = groups[place];
      group.others_waited |= waiters;
      const bool leads = !waiters && incident.excess_ns > group.incident->excess_ns;
      group.others.push_back((leads ? std::exchange(group.incident, &incident) : &incident)->rank);
    }
  }
  for (JobIncident& group : groups) std::ranges::sort(group.others);
  std::ranges::stable_sort(groups, std::greater{},
                           [](const JobIncident& group) { return group.incident->excess_ns; });
  return groups;
}

}  // namespace stepscope
