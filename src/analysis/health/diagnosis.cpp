#include "analysis/health/diagnosis.hpp"

#include <algorithm>

#include "analysis/health/stall_diagnosis.hpp"
#include "format/slowness.hpp"

namespace stepscope {
namespace {

using Reason = Diagnosis::Reason;

// An error that says no more than that another rank is gone or late.
bool died_of_waiting(const AttemptDigest& attempt) {
  constexpr auto kSigns = std::to_array<std::string_view>(
      {"Connection closed by peer", "Connection reset by peer", "Timed out waiting",
       "remote process exited", "collective operation timeout", "communicator was aborted"});
  const auto& failure = attempt.failure;
  if (!failure) return false;
  const std::string message = failure->message.value_or("");
  return (attempt.vitals && attempt.vitals->wait_failed) ||
         std::ranges::any_of(kSigns, [&](std::string_view sign) {
           return message.find(sign) != std::string::npos;
         });
}

// As against being told to stop.
bool raised_in(const AttemptDigest& attempt) {
  constexpr auto kSignalled =
      std::to_array<std::string_view>({"KeyboardInterrupt", "SignalException", "SIGTERMException"});
  return attempt.failure && attempt.state == State::kFailed && !died_of_waiting(attempt) &&
         std::ranges::count(kSignalled, attempt.failure->kind) == 0;
}

bool raised_by_itself(const RankDigest& rank) { return raised_in(rank.latest()); }

bool stood_still(const RankDigest& rank) {
  const Vitals& vitals = vitals_of(rank);
  const Nanos idle = std::max(vitals.idle_ns.value_or(0), vitals.stall ? vitals.stall->idle_ns : 0);
  return vitals.pulse && idle >= std::max(kSecond, 2 * vitals.pulse->pace_ns);
}

// Keeps those that ended first, as far as heartbeats can tell. Hosts share no clock, but their
// steps begin together, so across hosts time counts in steps.
void keep_earliest(RankSet& ranks) {
  const auto host = [](const RankDigest* rank) {
    return rank->latest().facts.text(format::fact::kHost);
  };
  const bool one_host = std::ranges::count(ranks, host(ranks.front()), host) == std::ssize(ranks);
  const auto pace =
      static_cast<double>(vitals_of(*ranks.front()).pulse.value_or(format::Pulse{}).pace_ns);
  const auto end_of = [&](const RankDigest& rank) {
    const Vitals& vitals = vitals_of(rank);
    const format::Pulse pulse = vitals.pulse.value_or(format::Pulse{});
    if (one_host) return static_cast<double>(pulse.beat_ns);
    return static_cast<double>(vitals.step) * pace +
           static_cast<double>(pulse.beat_ns - pulse.step_start_ns);
  };
  const auto margin = static_cast<double>((one_host ? 150 : 600) * kMillisecond);
  const double first =
      end_of(*std::ranges::min(ranks, {}, [&](const RankDigest* rank) { return end_of(*rank); }));
  narrow(ranks, [&](const RankDigest& rank) { return end_of(rank) <= first + margin; });
}

void diagnose_death(const RankSet& all, RankSet first, Diagnosis& diagnosis) {
  // A launcher may kill the others while a rank that has raised is still winding down.
  if (!narrow(first, raised_by_itself) && !raised_by_itself(*first.front())) keep_earliest(first);
  if (raised_by_itself(*first.front())) {
    const auto step_of = [](const RankDigest* rank) { return vitals_of(*rank).step; };
    const std::int64_t step = step_of(std::ranges::min(first, {}, step_of));
    narrow(first, [&](const RankDigest& rank) { return step_of(&rank) == step; });
  } else if (first.size() < all.size()) {
    narrow(first, [](const RankDigest& rank) { return !vitals_of(rank).waiting; });
  }
  diagnosis.reason = first.size() < all.size() ? Reason::kEndedFirst : Reason::kAllEnded;
  if (first.size() < all.size() || raised_by_itself(*first.front()))
    diagnosis.suspects = numbers_of(first);
}

}  // namespace

const Vitals& vitals_of(const RankDigest& rank) {
  static const Vitals none;
  const auto& vitals = rank.latest().vitals;
  return vitals ? *vitals : none;
}

bool waits_for_others(const RankDigest& rank) {
  return rank.latest().state != State::kFinished &&
         (vitals_of(rank).waiting || died_of_waiting(rank.latest()));
}

int blame_of(const AttemptDigest& attempt) {
  if (!attempt.failure) return 0;
  if (died_of_waiting(attempt) || (attempt.vitals && attempt.vitals->waiting)) return 1;
  return raised_in(attempt) ? 3 : 2;
}

std::vector<int> numbers_of(const RankSet& ranks) {
  std::vector<int> numbers(ranks.size());
  std::ranges::transform(ranks, numbers.begin(), &RankDigest::rank);
  return numbers;
}

Diagnosis diagnose(std::span<const RankDigest> ranks, std::span<const int> missing_ranks,
                   std::int64_t world_size) {
  RankSet all;
  for (const RankDigest& rank : ranks) all.push_back(&rank);
  narrow(all, [&](const RankDigest& rank) { return rank.rank < world_size; });
  Diagnosis diagnosis;
  for (const RankDigest* rank : all)
    diagnosis.state = std::max(diagnosis.state, rank->latest().state);
  if (diagnosis.state <= State::kRunning) return diagnosis;

  // One that was killed after a long stall did not end first: it was given up on.
  const RankSet sudden = filter_ranks(all, [](const RankDigest& rank) {
    return raised_by_itself(rank) ||
           (rank.latest().failure && !died_of_waiting(rank.latest()) && !stood_still(rank));
  });
  if (all.size() == 1 && (missing_ranks.empty() || !waits_for_others(*all.front()))) {
    diagnosis.reason = Reason::kAlone;
    diagnosis.suspects = numbers_of(all);
  } else if (!sudden.empty()) {
    diagnose_death(all, sudden, diagnosis);
  } else {
    diagnose_stall(all, missing_ranks, diagnosis);
  }
  for (const RankDigest* rank : all) {
    if (rank->latest().state == State::kFinished ||
        std::ranges::binary_search(diagnosis.suspects, rank->rank))
      continue;
    const bool waits = waits_for_others(*rank) && diagnosis.reason != Reason::kAllEnded;
    (waits ? diagnosis.waiting : diagnosis.others).push_back(rank->rank);
  }
  return diagnosis;
}

}  // namespace stepscope
