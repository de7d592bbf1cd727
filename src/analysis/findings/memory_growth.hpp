#pragma once

#include "analysis/findings/finding.hpp"

namespace stepscope::rules {

// The host's or a device's memory rises throughout. The evidence is of what runs out first.
struct MemoryGrowth {
  static constexpr std::string_view kKind = "memory_growth";
  static std::optional<Found<MemoryGrowth>> find(const Job& job);

  std::string place;  // "host", "cuda:0"
  MemoryTrend trend;
  std::optional<std::int64_t> headroom_bytes;
  std::optional<Nanos> runs_out_in_ns;
  bool includes_workers = false;

  void fields(auto&& field) const {
    field("place", place);
    field("bytes_per_second", trend.bytes_per_second);
    field("bytes_per_step", trend.bytes_per_step);
    field("watched_ns", trend.watched_ns);
    field("headroom_bytes", headroom_bytes);
    field("runs_out_in_ns", runs_out_in_ns);
    field("includes_workers", includes_workers);
  }
};

}  // namespace stepscope::rules
