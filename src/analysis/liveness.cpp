#include "analysis/liveness.hpp"

#include <unistd.h>

#include <algorithm>
#include <thread>

#include "base/host.hpp"
#include "format/events_reader.hpp"

namespace stepscope {
namespace {

Nanos default_patience(std::span<const RankDigest> ranks, Nanos least) {
  constexpr Nanos kMinute = 60 * kSecond;
  Nanos patience = least;
  for (const RankDigest& rank : ranks) {
    const auto& vitals = rank.latest().vitals;
    if (!vitals || !vitals->pulse || !is_living(rank.latest().state)) continue;
    const auto is_in = [&](NameId phase) { return vitals->phase == kBuiltinNames.at(phase); };
    const Nanos pace = std::min(vitals->pulse->pace_ns, format::PhaseTime::kMaxNs);
    const bool may_take_long =
        pace == 0 || std::ranges::any_of(std::array{kEval, kCheckpoint, kCompile, kPaused}, is_in);
    patience = std::max({patience, 10 * pace, may_take_long ? 10 * kMinute : 0});
  }
  return patience;
}

}  // namespace

void confirm_heartbeats(std::span<RankDigest> ranks) {
  // No clock is off by more than a time zone, and the heart beats every 0.4 s.
  constexpr Nanos kLargestSkew = 26 * 3600 * kSecond;
  constexpr std::chrono::milliseconds kTwoBeats{800};
  std::vector<std::pair<AttemptDigest*, Vitals*>> doubtful;
  for (RankDigest& rank : ranks) {
    AttemptDigest& attempt = rank.attempts.back();
    if (attempt.state == State::kUnreachable && attempt.vitals &&
        attempt.vitals->heartbeat_age_ns < kLargestSkew) {
      doubtful.emplace_back(&attempt, &*attempt.vitals);
    }
  }
  if (doubtful.empty()) return;
  std::this_thread::sleep_for(kTwoBeats);
  for (const auto& [attempt, vitals] : doubtful) {
    const auto now = format::read_heartbeat(attempt->dir);
    if (!now || *now == vitals->heartbeat_wall_ns) continue;
    attempt->state = State::kRunning;
    attempt->failure.reset();
    vitals->heartbeat_age_ns = 0;
  }
}

void mark_hung(std::span<RankDigest> ranks, Patience patience) {
  const Nanos limit = patience.exactly.value_or(default_patience(ranks, patience.least));
  for (RankDigest& rank : ranks) {
    AttemptDigest& attempt = rank.attempts.back();
    const auto& vitals = attempt.vitals;
    // A notebook that reads its own open run is not stuck.
    if (attempt.facts.number(format::fact::kPid) == ::getpid() &&
        attempt.facts.text(format::fact::kHost) == host_name())
      continue;
    if (attempt.state == State::kRunning && vitals && vitals->idle_ns >= limit &&
        vitals->phase != kBuiltinNames[kPaused]) {
      attempt.state = State::kHung;
    }
  }
}

}  // namespace stepscope
