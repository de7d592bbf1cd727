#include "output/words/memory.hpp"

#include <fmt/format.h>

#include <cmath>
#include <utility>

#include "base/units.hpp"

namespace stepscope {
namespace {

std::string describe_trend(const MemoryTrend& trend) {
  if (!trend.rises) return "not growing";
  if (trend.is_growth())
    return fmt::format("growing by {} a second",
                       format_bytes(std::llround(trend.bytes_per_second)));
  return fmt::format("rising, but {} are too short to tell a leak from a buffer that fills",
                     format_duration(trend.watched_ns));
}

std::string describe_memory(const MemoryDigest& memory, std::string_view whose) {
  std::string text = fmt::format("{} peak {}{}", memory.place, format_bytes(memory.peak), whose);
  if (memory.peak_beside) {
    text += fmt::format(
        fmt::runtime(memory.is_host() ? ", and {} in loader workers" : " of {} reserved"),
        format_bytes(*memory.peak_beside));
  }
  if (memory.trend) text += ", " + describe_trend(*memory.trend);
  if (memory.retries > 0) {
    text += fmt::format("; {} had to empty the allocator's cache first, which stalls the device",
                        counted(*memory.retries, "allocation"));
  }
  return text;
}

}  // namespace

void add_memory_lines(const Report& report, Lines& lines) {
  std::string_view label = "Memory";
  for (const bool host : {true, false}) {
    const MemoryDigest* fullest = nullptr;
    int fullest_rank = 0;
    for (const RankDigest& rank : report.ranks) {
      for (const MemoryDigest& memory : rank.memory) {
        if (memory.is_host() != host || (fullest != nullptr && memory.peak <= fullest->peak))
          continue;
        fullest = &memory;
        fullest_rank = rank.rank;
      }
    }
    if (fullest == nullptr) continue;
    const std::string whose =
        report.ranks.size() > 1 ? fmt::format(" (rank {})", fullest_rank) : "";
    lines.add(std::exchange(label, kContinued), describe_memory(*fullest, whose));
  }
}

}  // namespace stepscope
