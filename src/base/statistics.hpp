#pragma once

#include <algorithm>
#include <cstddef>
#include <span>

#include "base/clock.hpp"

namespace stepscope {

// Both functions reorder `values`, which must not be empty.

// The smallest value that at least `percent` of all values do not exceed.
inline Nanos percentile(std::span<Nanos> values, std::size_t percent) {
  const std::size_t rank = std::max<std::size_t>((values.size() * percent + 99) / 100, 1);
  const auto nth = values.begin() + static_cast<std::ptrdiff_t>(rank - 1);
  std::nth_element(values.begin(), nth, values.end());
  return *nth;
}

inline Nanos median(std::span<Nanos> values) {
  const Nanos lower = percentile(values, 50);
  if (values.size() % 2 == 1) return lower;
  const auto upper_half = values.subspan(values.size() / 2);
  return lower + (*std::min_element(upper_half.begin(), upper_half.end()) - lower) / 2;
}

}  // namespace stepscope
