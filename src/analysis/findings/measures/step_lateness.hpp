// Which of some like ranks are late, from their blocks of steps.
//
// Ranks that share collectives have one step time. What differs is how much of it is their own
// work: the late rank has more of that, and the others wait by as much. Only durations are
// compared, so the hosts' clocks need not agree.
#pragma once

#include "analysis/digest/digest.hpp"

namespace stepscope {

struct Peer {
  const RankDigest* rank;
  const Blocks* blocks;
};

struct Late {
  const RankDigest* rank = nullptr;
  double ns = 0;  // in all
  double steps = 0;
  std::optional<std::int64_t> from_step;  // unless from the start
  std::string phase;
};

std::vector<Late> late_among(std::span<const Peer> peers);

// Whether time in this phase can make a rank late.
bool is_own_work(std::string_view phase);

}  // namespace stepscope
