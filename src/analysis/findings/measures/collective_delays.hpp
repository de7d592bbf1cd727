// How long each rank keeps the others waiting, from the collectives in traces. A late rank's own
// collectives are the shortest: it is the others that look slow there.
#pragma once

#include "analysis/findings/straggler.hpp"

namespace stepscope::rules {

// Beside Job::ranks.
std::vector<Delay> delays_at_collectives(const Job& job);

}  // namespace stepscope::rules
