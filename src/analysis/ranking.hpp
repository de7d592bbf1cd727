#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <tuple>
#include <vector>

namespace stepscope {

// A damaged trace can hold durations of centuries. `amount` is not negative.
inline void add_saturating(std::int64_t& total, std::int64_t amount) {
  if (__builtin_add_overflow(total, amount, &total))
    total = std::numeric_limits<std::int64_t>::max();
}

// Most time first, ties by name.
template <typename Total>
void rank_by_time(std::vector<Total>& totals) {
  std::ranges::sort(totals, [](const Total& a, const Total& b) {
    return std::tie(b.total_ns, a.name) < std::tie(a.total_ns, b.name);
  });
}

}  // namespace stepscope
