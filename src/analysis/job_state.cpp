#include <fmt/format.h>

#include <algorithm>

#include "analysis/verdict.hpp"
#include "base/units.hpp"

namespace stepscope {
namespace {

std::string describe_failure(const Failure& failure, State state) {
  std::string text = state == State::kFailed   ? "failed"
                     : state == State::kKilled ? "was killed"
                                               : "was last heard from";
  if (failure.step) text += fmt::format(" in step {}", *failure.step);
  if (failure.phase && *failure.phase != kBuiltinNames[kOther]) {
    text += fmt::format(" ({})", *failure.phase);
  }
  if (state != State::kFailed) return text;
  constexpr std::size_t kLongest = 160;
  const std::string message = failure.message.value_or("");
  const std::string first_line = message.substr(0, std::min(message.find('\n'), kLongest));
  return fmt::format("{}: {}{}{}{}", text, failure.kind, message.empty() ? "" : ": ", first_line,
                     first_line.size() < message.size() ? "..." : "");
}

}  // namespace

std::string describe_state(const Report& report) {
  const auto state_of = [](const RankDigest& rank) { return rank.latest().state; };
  const RankDigest& worst = *std::ranges::max_element(report.ranks, {}, state_of);
  const State state = state_of(worst);
  const auto& failure = worst.latest().failure;
  if (!failure) return state == State::kRunning ? "still running" : std::string(to_string(state));
  std::string what = describe_failure(*failure, state);
  if (report.ranks.size() == 1) return what;
  std::vector<int> others;
  for (const RankDigest& rank : report.ranks) {
    if (&rank != &worst && rank.latest().failure) others.push_back(rank.rank);
  }
  return fmt::format(
      "rank {} {}{}", worst.rank, what,
      others.empty() ? "" : fmt::format("; {} did not finish either", format_ranks(others)));
}

}  // namespace stepscope
