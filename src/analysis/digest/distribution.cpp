#include "analysis/digest/distribution.hpp"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <utility>

namespace stepscope {
namespace {

constexpr std::size_t kDoubleExponents = 1 << 11;
constexpr std::size_t kBucketsInExponent = 1 << 12;
constexpr unsigned kDroppedMantissaBits = 52 - 12;

}  // namespace

void Distribution::add(double value) {
  value = std::max(0.0, value);
  if (++size_ <= kMostExact) return values_.push_back(value);
  if (counts_.empty()) switch_to_counts();
  count(value);
}

void Distribution::merge(const Distribution& other) {
  for (const double value : other.values_) add(value);
  if (other.counts_.empty()) return;
  size_ += other.size_;
  if (counts_.empty()) switch_to_counts();
  for (std::size_t exponent = 0; exponent < kDoubleExponents; ++exponent) {
    const std::vector<std::size_t>& theirs = other.counts_[exponent];
    if (!theirs.empty()) counts_[exponent].resize(kBucketsInExponent);
    for (std::size_t i = 0; i < theirs.size(); ++i) counts_[exponent][i] += theirs[i];
  }
}

void Distribution::count(double value) {
  const std::uint64_t bucket = std::bit_cast<std::uint64_t>(value) >> kDroppedMantissaBits;
  std::vector<std::size_t>& counts = counts_[bucket / kBucketsInExponent];
  if (counts.empty()) counts.resize(kBucketsInExponent);
  ++counts[bucket % kBucketsInExponent];
}

void Distribution::switch_to_counts() {
  counts_.resize(kDoubleExponents);
  for (const double value : std::exchange(values_, {})) count(value);
}

double Distribution::nth(std::size_t index) {
  if (counts_.empty()) {
    std::ranges::nth_element(values_, values_.begin() + static_cast<std::ptrdiff_t>(index));
    return values_.at(index);
  }
  for (std::size_t exponent = 0;; ++exponent) {
    const std::vector<std::size_t>& counts = counts_.at(exponent);
    for (std::size_t i = 0; i < counts.size(); ++i) {
      const std::uint64_t bucket = exponent * kBucketsInExponent + i;
      if (index < counts[i]) return std::bit_cast<double>(bucket << kDroppedMantissaBits);
      index -= counts[i];
    }
  }
}

double Distribution::median() { return (nth((size_ - 1) / 2) + nth(size_ / 2)) / 2; }

Nanos Distribution::median_ns() {
  const auto lower = static_cast<Nanos>(nth((size_ - 1) / 2));
  return lower + (static_cast<Nanos>(nth(size_ / 2)) - lower) / 2;
}

Nanos Distribution::percentile_ns(std::size_t percent) {
  return static_cast<Nanos>(nth(std::max<std::size_t>((size_ * percent + 99) / 100, 1) - 1));
}

}  // namespace stepscope
