// How long each rank keeps the others waiting, from steps alone. Results are beside Job::ranks.
#pragma once

#include "analysis/findings/straggler.hpp"

namespace stepscope::rules {

// In most steps of the run, or of a long stretch of it.
std::vector<Delay> delays_in_steps(const Job& job);

// In the incidents for which other ranks waited.
std::vector<Delay> delays_in_slow_steps(const Job& job);

// Why steps could hide a straggler.
enum class BlindSpot {
  kPipeline,  // No two ranks are known to do the same work.
  kBackward,  // No wait was seen in the backward pass.
};
std::optional<BlindSpot> find_blind_spot(std::span<const RankDigest> ranks);

}  // namespace stepscope::rules
