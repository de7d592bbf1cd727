// Among ranks that stand still, the one that holds the others up.
#pragma once

#include <span>

#include "analysis/health/diagnosis.hpp"

namespace stepscope {

// Fills in the reason and the suspects.
void diagnose_stall(const RankSet& ranks, std::span<const int> missing_ranks, Diagnosis& diagnosis);

}  // namespace stepscope
