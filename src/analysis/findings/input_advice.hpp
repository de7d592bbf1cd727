#pragma once

#include <string>

#include "analysis/digest/digest.hpp"

namespace stepscope {

// What to do about a rank that waits for input in `cost` of its step time, and has `cores`.
std::string advise_on_input(const RankDigest& rank, double cost, std::int64_t cores);

}  // namespace stepscope
