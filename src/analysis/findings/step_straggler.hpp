// The rank that the others wait for, from steps alone.
#pragma once

#include "analysis/findings/finding.hpp"

namespace stepscope {

std::optional<Finding> find_step_straggler(std::span<const RankDigest> ranks);

// A rank that holds the others up in single steps, again and again.
std::optional<Finding> find_recurring_straggler(std::span<const RankDigest> ranks,
                                                std::span<const Incident> incidents);

// Why a straggler could have gone unseen; empty if it could not.
std::string straggler_blind_spot(std::span<const RankDigest> ranks);

// What to check on a rank that is late because of a phase.
std::string advise_on_late_phase(const RankDigest& rank, std::string_view phase);

}  // namespace stepscope
