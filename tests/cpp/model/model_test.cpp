#include <gmock/gmock.h>

#include <algorithm>
#include <vector>

#include "model/call_stack.hpp"
#include "model/span_log.hpp"

namespace stepscope::model {
namespace {

using testing::ElementsAre;
using testing::FieldsAre;

constexpr int kNobody = -1;

// For each call, the index of the call that `relative` returns right after it is entered.
template <typename Relative>
std::vector<int> relatives_of(const std::vector<Call>& calls, Relative relative) {
  CallStack<int> stack;
  std::vector<int> found;
  for (const Call& call : calls) {
    stack.enter(call).data = static_cast<int>(found.size());
    const auto* frame = (stack.*relative)();
    found.push_back(frame != nullptr ? frame->data : kNobody);
  }
  return found;
}

}  // namespace

TEST(CallStack, AParentContainsItsChild) {
  const auto parents = [](const std::vector<Call>& calls) {
    return relatives_of(calls, &CallStack<int>::parent);
  };
  EXPECT_THAT(parents({{0, 10}, {0, 10}, {2, 10}, {3, 4}, {4, 5}}),
              ElementsAre(kNobody, 0, 1, 2, 2));
  EXPECT_THAT(parents({{0, 20}, {0, 10}, {5, 15}}), ElementsAre(kNobody, 0, 0));
  EXPECT_THAT(parents({{0, 10}, {10, 10}}), ElementsAre(kNobody, kNobody));
}

TEST(CallStack, OnlyTheFirstCallOfTheSameNameIsARedispatch) {
  constexpr Name kProduct = 1;
  constexpr Name kMode = 2;
  constexpr Name kSum = 3;
  EXPECT_THAT(relatives_of({{0, 20, kProduct},
                            {1, 19, kMode, true},
                            {2, 3, kSum},
                            {4, 5, kProduct},
                            {6, 7, kProduct}},
                           &CallStack<int>::intercepted),
              ElementsAre(kNobody, kNobody, kNobody, 0, kNobody));
}

TEST(SpanLog, SortsStablyAcrossRuns) {
  SpanLog log;
  std::vector<LoggedSpan> spans;
  std::uint64_t random = 1;
  for (std::uint32_t i = 0; i < 20'000; ++i) {
    random = random * 6364136223846793005U + 1442695040888963407U;
    const Nanos start = (static_cast<Nanos>(random >> 56U) - 100) * (Nanos{1} << 54U);
    spans.push_back({start, start + i % 3, i, i % 5, i % 2 == 0 ? random : 0, i % 7});
    log.add(spans.back());
  }
  log.seal();
  std::ranges::stable_sort(spans, {},
                           [](const LoggedSpan& span) { return std::pair(span.start, -span.end); });
  SpanLog::Cursor cursor(log);
  for (const LoggedSpan& span : spans) {
    ASSERT_FALSE(cursor.done());
    ASSERT_THAT(cursor.span(), FieldsAre(span.start, span.end, span.name, span.track,
                                         span.correlation, span.detail));
    cursor.advance();
  }
  EXPECT_TRUE(cursor.done());
}

}  // namespace stepscope::model
