#include "output/text/memory_report.hpp"

#include <fmt/format.h>

#include <cmath>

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

void write_memory_text(const Report& report, TextLayout& layout) {
  std::string_view label = "Memory     ";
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
    layout.paragraph(std::exchange(label, "           "), describe_memory(*fullest, whose));
  }
}

void write_memory_json(JsonWriter& json, const RankDigest& rank) {
  json.object([&] {
    for (const MemoryDigest& memory : rank.memory) {
      json.key(memory.place).object([&] {
        const auto& trend = memory.trend;
        json.key("peak_bytes").value(memory.peak);
        json.key("last_bytes").value(memory.last);
        json.key(memory.is_host() ? "workers_peak_bytes" : "reserved_peak_bytes")
            .value(memory.peak_beside);
        if (!memory.is_host()) json.key("retries").value(memory.retries);
        json.key("headroom_bytes").value(memory.headroom);
        json.key("bytes_per_second")
            .value(trend ? std::optional(trend->bytes_per_second) : std::nullopt);
        json.key("bytes_per_step").value(trend ? trend->bytes_per_step : std::nullopt);
        json.key("runs_out_in_ns").value(memory.runs_out_in());
      });
    }
  });
}

void write_out_of_memory_json(JsonWriter& json, const std::optional<OutOfMemory>& found) {
  if (!found) return json.value(std::nullopt);
  json.object([&] {
    json.key("requested_bytes").value(found->requested);
    json.key("allocated_bytes").value(found->allocated);
    json.key("reserved_bytes").value(found->reserved);
    json.key("capacity_bytes").value(found->capacity);
    json.key("batch_shapes");
    if (!found->batch_shapes) return json.value(std::nullopt);
    json.array([&] {
      for (const auto& sizes : *found->batch_shapes) json.values(sizes);
    });
  });
}

}  // namespace stepscope
