#include "output/json/memory_json.hpp"

namespace stepscope {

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
