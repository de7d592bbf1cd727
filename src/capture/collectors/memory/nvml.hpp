#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>

namespace stepscope {

// What NVIDIA's driver says of a device: each figure's metric is GROUP/DEVICE/NAME.
struct NvmlFigure {
  std::string_view group;
  std::string_view name;
};
inline constexpr auto kNvmlFigures = std::to_array<NvmlFigure>({
    {"memory", "used"},
    {"memory", "total"},
    {"device", "utilization"},
    {"device", "power"},
    {"device", "temperature"},
    {"device", "throttled"},
});

// Beside kNvmlFigures. What the driver does not support is absent.
using NvmlReading = std::array<std::optional<double>, kNvmlFigures.size()>;

// `uuid` is the device's, with or without "GPU-" or "MIG-". Without a driver all is absent.
// It loads the driver's library at the first call, and any call may be slow.
NvmlReading read_nvml(const std::string& uuid);

}  // namespace stepscope
