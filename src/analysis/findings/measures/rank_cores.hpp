#pragma once

#include <span>

#include "analysis/digest/digest.hpp"

namespace stepscope {

// The cores that a rank has to itself: those it may use, divided among the ranks that may use them.
std::int64_t own_cores(const RankDigest& rank, std::span<const RankDigest> ranks);

}  // namespace stepscope
