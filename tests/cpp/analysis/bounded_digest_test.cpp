#include "analysis/digest/distribution.hpp"
#include "analysis/digest/totals.hpp"
#include "support.hpp"

namespace stepscope::test {

TEST(Distribution, IsExactUpToItsLimitAndCloseBeyond) {
  for (const std::size_t count : {Distribution::kMostExact, Distribution::kMostExact + 1}) {
    Distribution times;
    for (std::size_t i = count; i-- > 0;) times.add(1e7 + 7 * static_cast<double>(i));
    const double error = 1e7 + 7 * 123'456 - times.nth(123'456);
    EXPECT_EQ(error > 0, count > Distribution::kMostExact);
    EXPECT_GE(error, 0);
    EXPECT_LT(error, 0.00025 * 1e7);
  }
}

TEST(Distribution, MergingIsLikeAddingEachValue) {
  Distribution whole;
  Distribution merged;
  for (const std::size_t count : {std::size_t{9}, Distribution::kMostExact + 1, std::size_t{999}}) {
    Distribution part;
    for (std::size_t i = 0; i < count; ++i) {
      const auto value = static_cast<double>(i * 7919 % (count * 100));
      part.add(value);
      whole.add(value);
    }
    merged.merge(part);
    EXPECT_EQ(merged.size(), whole.size());
    EXPECT_EQ(merged.nth(0), whole.nth(0));
    EXPECT_EQ(merged.median_ns(), whole.median_ns());
    EXPECT_EQ(merged.percentile_ns(99), whole.percentile_ns(99));
  }
}

TEST(Totals, KeepTheOrderOfManyNames) {
  Totals<Nanos> totals;
  for (int round = 0; round < 2; ++round) {
    for (int i = 100; i > 0; --i) totals.add(std::to_string(i), i % 50);
  }
  EXPECT_EQ(totals.size(), 100);
  EXPECT_EQ(totals.of("7"), 14);
  EXPECT_EQ(totals.of("none"), 0);
  EXPECT_EQ(totals.sum(), 4900);
  EXPECT_EQ(totals.largest(2), (Totals<Nanos>{{"99", 98}, {"49", 98}}));
}

}  // namespace stepscope::test
