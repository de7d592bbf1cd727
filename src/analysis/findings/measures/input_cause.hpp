// Why a rank waits for input, and how many loader workers would help.
#pragma once

#include "analysis/findings/input_bound.hpp"

namespace stepscope::rules {

// Fills in the evidence from `cause` on, for the worst of the affected ranks.
void find_input_cause(std::span<const RankDigest> ranks, const Affected& affected,
                      InputBound& evidence);

}  // namespace stepscope::rules
