// The arguments that choose on which ranks and steps an observer works.
#pragma once

#include <string_view>

#include "stepscope/observer.hpp"

namespace stepscope {

bool includes(const Ranks& ranks, int rank);

// Throws std::invalid_argument for an empty list or a negative rank.
void check_ranks(const Ranks& ranks);

// Throws std::invalid_argument unless it is at least 1.
void check_every(std::int64_t every);

// The value of --ranks: "0,3" or "0-3,8". Sorted. Throws Error.
std::vector<int> parse_ranks(std::string_view text);

}  // namespace stepscope
