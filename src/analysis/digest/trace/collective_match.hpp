// Which calls of different ranks are one collective, and what their ends say of the ranks' clocks.
#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "analysis/digest/trace/trace_digest.hpp"

namespace stepscope {

// The calls of one kind, group and step. Every member made as many, so the n-th of each match.
struct MatchedCalls {
  struct Call {
    Nanos arrival_ns;  // Unix time, by the rank's own clock
    Nanos end_ns;
  };
  struct Member {
    std::size_t rank;  // an index into the ranks
    std::vector<Call> calls;
  };

  const CollectiveSeries* series;
  std::optional<std::int64_t> step;
  std::vector<Member> members;  // at least two
};

std::vector<MatchedCalls> match_collectives(std::span<const RankDigest> ranks);

// For each rank, what to add to its times to get the first rank's. It is 0 unless the ends of
// their collectives differ by more than they scatter.
std::vector<Nanos> find_clock_shifts(std::span<const MatchedCalls> matched, std::size_t ranks);

}  // namespace stepscope
