#pragma once

#include <cstddef>
#include <vector>

#include "base/clock.hpp"

namespace stepscope {

// Percentiles of any number of values that are not negative, in bounded memory.
//
// Up to 500,000 values are kept, and their percentiles are exact. Beyond that, each value is
// rounded down to 13 significant bits and counted, so a percentile is less than 0.025% too low.
class Distribution {
 public:
  static constexpr std::size_t kMostExact = 500'000;

  void add(double value);
  void merge(const Distribution& other);

  std::size_t size() const { return size_; }

  // The value that would be at `index` if all were sorted. These four need at least one value.
  double nth(std::size_t index);
  double median();

  // For whole nanoseconds, with the definitions of base/statistics.hpp.
  Nanos median_ns();
  Nanos percentile_ns(std::size_t percent);

 private:
  void count(double value);
  void switch_to_counts();

  std::size_t size_ = 0;
  std::vector<double> values_;                    // while they are few
  std::vector<std::vector<std::size_t>> counts_;  // after that: by exponent, then by mantissa
};

}  // namespace stepscope
