#include "capture/session/ranks.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/text.hpp"
#include "format/layout.hpp"
#include "stepscope/error.hpp"

namespace stepscope {

bool includes(const Ranks& ranks, int rank) {
  return !ranks || std::ranges::find(*ranks, rank) != ranks->end();
}

void check_ranks(const Ranks& ranks) {
  if (!ranks || (!ranks->empty() && std::ranges::min(*ranks) >= 0)) return;
  throw std::invalid_argument(
      fmt::format("ranks must be \"all\" or hold at least one rank, none negative; got [{}]",
                  fmt::join(*ranks, ", ")));
}

void check_every(std::int64_t every) {
  if (every < 1)
    throw std::invalid_argument(fmt::format("every must be at least 1, not {}", every));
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

}  // namespace stepscope
