// Which rank a job hangs on, or which stopped first. docs/status.md has the rules.
#pragma once

#include "analysis/digest/digest.hpp"

namespace stepscope {

struct Diagnosis {
  enum class Reason {
    kNone,         // Nothing is wrong.
    kAlone,        // It is the only rank.
    kEndedFirst,   // It failed or died before the others.
    kMissing,      // It left no recording.
    kLeft,         // It finished while the others wait.
    kNotWaiting,   // The others wait in a collective, and it does not.
    kFewerCalls,   // It has entered fewer collectives.
    kSkipped,      // It is further on, with no more collectives.
    kBehind,       // It is at an earlier step.
    kOutsidePass,  // It waits outside the model's passes, and the others in one.
    kElsewhere,    // It stands at another place than most.
    kAllStuck,     // All stand still, and none is known to wait.
    kAllWait,      // All wait for each other; there is no suspect.
    kAllEnded,     // All ended at once; there is no suspect unless they raised.
  };

  State state = State::kUnknown;  // the most urgent of any rank
  Reason reason = Reason::kNone;
  std::vector<int> suspects;
  std::vector<int> waiting;  // for the suspects, or until they died of that
  std::vector<int> others;   // that did not finish either
};

using RankSet = std::vector<const RankDigest*>;

// `world_size` is the last attempt's: ranks beyond it have left an elastic job.
Diagnosis diagnose(std::span<const RankDigest> ranks, std::span<const int> missing_ranks,
                   std::int64_t world_size);

// Whether it waits for other ranks, or did when its end came.
bool waits_for_others(const RankDigest& rank);

// The higher it is, the more an attempt's end says of why the job ended.
int blame_of(const AttemptDigest& attempt);

template <typename Test>
RankSet filter_ranks(RankSet ranks, Test test) {
  std::erase_if(ranks, [&](const RankDigest* rank) { return !test(*rank); });
  return ranks;
}

// Keeps those that pass, if they are some and not all. Returns whether it did.
template <typename Test>
bool narrow(RankSet& ranks, Test test) {
  RankSet passing = filter_ranks(ranks, test);
  if (passing.empty() || passing.size() == ranks.size()) return false;
  ranks = std::move(passing);
  return true;
}

std::vector<int> numbers_of(const RankSet& ranks);

// Empty ones if it has none.
const Vitals& vitals_of(const RankDigest& rank);

}  // namespace stepscope
