// Numbers as people read them.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "base/clock.hpp"

namespace stepscope {

std::string format_duration(Nanos ns);         // "4.21 ms", "2 h 05 min"
std::string format_percent(double fraction);   // "62%", "0.4%"
std::string format_amount(double amount);      // "0.125", "38.2", "12,800"
std::string format_count(std::int64_t count);  // "1,200"
std::string format_bytes(std::int64_t bytes);  // "1.50 GiB"

std::string counted(std::int64_t count, std::string_view noun);  // "1 step", "1,200 steps"

// "rank 3", "ranks 0-3, 7"; a long list is cut short. `ranks` rise.
std::string format_ranks(std::span<const int> ranks);

}  // namespace stepscope
