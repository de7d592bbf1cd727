#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "format/recording.hpp"

namespace stepscope {

struct MemoryTrend {
  double bytes_per_second;
  std::optional<double> bytes_per_step;
  bool rises;  // throughout, and by enough to matter
  double grown_bytes;
  Nanos watched_ns;

  // A buffer that fills in a job's first seconds looks just like a leak.
  bool has_lasted() const { return watched_ns >= 20 * kSecond; }
  bool is_growth() const { return rises && (has_lasted() || grown_bytes >= (128 << 20)); }
};

// The memory of the host or of one device, in bytes. All but the peaks are as last seen.
struct MemoryDigest {
  std::string place;  // "host", "cuda:0"
  std::int64_t peak = 0;
  std::int64_t last = 0;
  std::optional<std::int64_t> peak_beside = {};  // of loader workers, or reserved on a device
  std::optional<std::int64_t> headroom = {};
  std::optional<std::int64_t> retries = {};
  std::optional<MemoryTrend> trend =
      {};  // in the steady steps of the last attempt that was long enough

  bool is_host() const { return place == "host"; }

  // From the last sample on, if it has grown for long enough to say, and goes on.
  std::optional<Nanos> runs_out_in() const;
};

// Adds an attempt, whose steady steps are `steady`. The host comes first.
void add_memory(std::vector<MemoryDigest>& places, const Recording& recording,
                std::span<const Step> steady);

// What an out-of-memory error says. Its amounts are rounded to two decimals of their unit.
struct OutOfMemory {
  std::optional<std::int64_t> requested;
  std::optional<std::int64_t> allocated;
  std::optional<std::int64_t> reserved;
  std::optional<std::int64_t> capacity;
  std::optional<std::vector<std::vector<std::int64_t>>> batch_shapes;  // -1 for a size that varies
};

// Nothing for any other failure.
std::optional<OutOfMemory> read_out_of_memory(const Failure& failure, const Facts& facts);

}  // namespace stepscope
