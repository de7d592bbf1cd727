// What the device's kernels and its collectives share: torch's names for the timeline's things.
#pragma once

#include <ATen/record_function.h>
#include <c10/core/Stream.h>

#include <utility>

#include "timeline.hpp"

namespace sim {

constexpr auto kType = c10::DeviceType::PrivateUse1;
constexpr auto kKey = c10::DispatchKey::PrivateUse1;

inline c10::Device torch_device(int index) { return {kType, static_cast<c10::DeviceIndex>(index)}; }
inline int index_of(c10::Device device) {
  return device.has_index() ? device.index() : current_device();
}

inline Stream own_stream(const c10::Stream& stream) { return {stream.device_index(), stream.id()}; }
inline c10::Stream torch_stream(Stream stream) {
  return c10::Stream(c10::Stream::UNSAFE, torch_device(stream.device), stream.id);
}

// While the CPU works out a kernel's values, its copies and operators are no launches or
// synchronisations, and no profiler sees them.
class Computing {
 public:
  static inline thread_local bool active = false;

  Computing() = default;
  Computing(const Computing&) = delete;
  Computing& operator=(const Computing&) = delete;
  ~Computing() { active = was_active_; }

 private:
  bool was_active_ = std::exchange(active, true);
  at::DisableRecordFunctionGuard unseen_;
};

}  // namespace sim
