// Whether ranks that have not ended are still getting anywhere.
#pragma once

#include "analysis/digest/digest.hpp"

namespace stepscope {

// A heartbeat from another host looks old if that host's clock is behind ours. So those are
// watched for a moment, and the ones that do beat are running after all.
void confirm_heartbeats(std::span<RankDigest> ranks);

// For how long a running rank may stand still before it is hung.
struct HangTimeout {
  std::optional<Nanos> exactly = {};

  // Otherwise it is this or ten steps, whichever is longer; and ten minutes or more while any rank
  // is at something that may take long.
  Nanos least = 60 * kSecond;
};

void mark_hung(std::span<RankDigest> ranks, HangTimeout hang_timeout);

}  // namespace stepscope
