#include "analysis/digest/startup_times.hpp"

#include <algorithm>
#include <cmath>

namespace stepscope {

bool in_one_process(const Recording& a, const Recording& b) {
  const auto same = [&](std::string_view key) { return a.facts.text(key) == b.facts.text(key); };
  const auto start = [](const Recording& attempt) {
    return static_cast<double>(attempt.facts.number(format::fact::kProcessStart).value_or(0));
  };
  return same(format::fact::kPid) && same(format::fact::kHost) &&
         std::abs(start(a) - start(b)) < kSecond;
}

std::optional<Nanos> StartupTimes::add(const Recording& attempt) {
  if (attempt.steps.empty()) return std::nullopt;
  const Facts& facts = attempt.facts;
  const Recording* before = std::exchange(
      latest_[{facts.text(format::fact::kHost), facts.text(format::fact::kPid)}], &attempt);
  const auto process_start = facts.number(format::fact::kProcessStart);
  if (!process_start) return std::nullopt;
  const Nanos busy_until =
      before != nullptr && in_one_process(*before, attempt) ? before->steps.back().end_ns() : 0;
  return std::max<Nanos>(attempt.steps.front().start_ns - std::max(*process_start, busy_until), 0);
}

}  // namespace stepscope
