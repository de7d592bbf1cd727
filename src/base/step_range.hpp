#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <limits>
#include <string_view>

#include "base/text.hpp"
#include "stepscope/error.hpp"

namespace stepscope {

// The steps numbered from `start` up to, but without, `end`.
struct StepRange {
  std::int64_t start = std::numeric_limits<std::int64_t>::min();
  std::int64_t end = std::numeric_limits<std::int64_t>::max();

  bool contains(std::int64_t step) const { return start <= step && step < end; }
};

// The value of --steps: "3:4" is step 3, and either side may be left out. Throws Error.
inline StepRange parse_steps(std::string_view text) {
  const StepRange all;
  if (const auto sides = split(text, ':'); sides.size() == 2) {
    const auto start = trim(sides[0]).empty() ? all.start : parse_integer(trim(sides[0]));
    const auto end = trim(sides[1]).empty() ? all.end : parse_integer(trim(sides[1]));
    if (start && end && *start < *end) return {*start, *end};
  }
  throw Error(fmt::format(
      "--steps takes START:END with END after START, as in 10:13 for steps 10 to 12, not \"{}\"",
      text));
}

}  // namespace stepscope
