#include "cli/selection.hpp"

#include <fmt/format.h>

#include <set>

#include "base/text.hpp"
#include "stepscope/error.hpp"

namespace stepscope::cli {

StepRange parse_steps(std::string_view text) {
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

std::vector<int> parse_ranks(std::string_view text) {
  std::set<int> ranks;
  for (const std::string_view item : split(text, ',')) {
    const auto ends = split(item, '-');
    const auto first = parse_integer<int>(trim(ends.front()));
    const auto last = parse_integer<int>(trim(ends.back()));
    if (ends.size() > 2 || !first || !last || *first > *last || *last > format::kMaxRanks) {
      throw Error(fmt::format("--ranks takes a list such as 0,3 or 0-7, not \"{}\"", text));
    }
    for (int rank = *first; rank <= *last; ++rank) ranks.insert(rank);
  }
  return {ranks.begin(), ranks.end()};
}

}  // namespace stepscope::cli
