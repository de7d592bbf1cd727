#pragma once

#include <optional>
#include <string>
#include <vector>

#include "import/run/recording.hpp"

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
  std::optional<MemoryTrend> trend = {};  // in the last attempt that was long enough

  void add(const model::MemorySample& sample);

  bool is_host() const { return place == "host"; }

  // From the last sample on, if it has grown for long enough to say, and goes on.
  std::optional<Nanos> runs_out_in() const;
};

// Adds an attempt. Its trend counts from `warmup_end_ns` to its last step. The host comes first.
void add_memory(std::vector<MemoryDigest>& places, const Recording& recording,
                std::optional<Nanos> warmup_end_ns);

}  // namespace stepscope
