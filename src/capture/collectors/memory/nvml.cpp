#include "capture/collectors/memory/nvml.hpp"

#include <dlfcn.h>

#include <cstdint>

namespace stepscope {
namespace {

// The few declarations of nvml.h that are needed. The tests hold them against the real header.
using NvmlDevice = void*;
constexpr int kNvmlSuccess = 0;

struct NvmlMemory {
  unsigned long long total, free, used;
};
struct NvmlUtilization {
  unsigned gpu, memory;
};

// The power cap, the hardware's slowdown, both thermal ones and the power brake. An idle device
// and clocks that were set on purpose are not throttled.
constexpr unsigned long long kThrottling = 0x4U | 0x8U | 0x20U | 0x40U | 0x80U;

class NvmlLibrary {
 public:
  // It is never shut down: the user's program may be using it too.
  NvmlLibrary() : handle_(::dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_LOCAL)) {
    if (!call("nvmlInit_v2")) handle_ = nullptr;
  }

  template <typename... Arguments>
  bool call(const char* name, Arguments... arguments) const {
    void* function = handle_ != nullptr ? ::dlsym(handle_, name) : nullptr;
    return function != nullptr &&
           reinterpret_cast<int (*)(Arguments...)>(function)(arguments...) == kNvmlSuccess;
  }

 private:
  void* handle_;
};

}  // namespace

NvmlReading read_nvml(const std::string& uuid) {
  static const NvmlLibrary nvml;
  NvmlDevice device = nullptr;
  const auto find = [&](const std::string& name) {
    return nvml.call("nvmlDeviceGetHandleByUUID", name.c_str(), &device);
  };
  const bool named = uuid.starts_with("GPU-") || uuid.starts_with("MIG-");
  if (!(named ? find(uuid) : find("GPU-" + uuid) || find("MIG-" + uuid))) return {};

  NvmlReading reading;
  auto& [used, total, utilization, power, temperature, throttled] = reading;
  if (NvmlMemory memory{}; nvml.call("nvmlDeviceGetMemoryInfo", device, &memory)) {
    used = static_cast<double>(memory.used);
    total = static_cast<double>(memory.total);
  }
  if (NvmlUtilization rates{}; nvml.call("nvmlDeviceGetUtilizationRates", device, &rates)) {
    utilization = rates.gpu;
  }
  if (unsigned milliwatts = 0; nvml.call("nvmlDeviceGetPowerUsage", device, &milliwatts)) {
    power = milliwatts / 1000.0;
  }
  if (unsigned degrees = 0; nvml.call("nvmlDeviceGetTemperature", device, 0, &degrees)) {
    temperature = degrees;
  }
  if (unsigned long long reasons = 0;
      nvml.call("nvmlDeviceGetCurrentClocksEventReasons", device, &reasons) ||
      nvml.call("nvmlDeviceGetCurrentClocksThrottleReasons", device, &reasons)) {
    throttled = (reasons & kThrottling) != 0 ? 1 : 0;
  }
  return reading;
}

}  // namespace stepscope
