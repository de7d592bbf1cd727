#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace stepscope {

// What the framework says of a device that the job uses. Amounts are bytes.
struct DeviceMemory {
  std::string name;       // "cuda:0"
  std::string nvml_uuid;  // empty unless NVIDIA's driver can be asked about it
  std::optional<std::int64_t> allocated = {};
  std::optional<std::int64_t> reserved = {};
  std::optional<std::int64_t> peak = {};
  std::optional<std::int64_t> retries = {};
  std::optional<std::int64_t> total = {};
  std::optional<std::int64_t> unusable = {};  // held outside the allocator, or lost to fragments
  std::vector<std::pair<std::string, double>> gauges = {};  // whole metrics, from other drivers
};

// Called on the training thread. It never waits for a device or starts one. Throws Error.
using ReadDevices = std::function<std::vector<DeviceMemory>()>;

}  // namespace stepscope
