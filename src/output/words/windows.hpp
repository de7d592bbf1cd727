// The words for windows and traces.
#pragma once

#include <string_view>

#include "analysis/digest/trace/trace_digest.hpp"
#include "output/words/lines.hpp"

namespace stepscope {

// Nothing for the host: its allocator reserves no memory, whatever number torch writes for it.
inline std::optional<std::int64_t> reserved_of(const MemoryPeak& peak) {
  if (peak.device == "cpu" || peak.reserved_bytes <= 0) return std::nullopt;
  return peak.reserved_bytes;
}

// Which steps the first `top` windows cover. `whose` is empty, or such as " of rank 1".
void add_windows_line(const RankDigest& rank, std::string_view whose, std::size_t top,
                      Lines& lines);

// Busy and idle time, copies and the allocator's peaks, as far as there are any.
void add_device_lines(const TraceDigest& trace, Lines& lines);

}  // namespace stepscope
