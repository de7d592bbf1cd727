// What the "cat" of an event means in the traces of Kineto and torch_npu.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <utility>

#include "import/chrome/trace_reader.hpp"

namespace stepscope {

enum class EventCategory : std::uint8_t {
  kNone,  // Ascend's device tasks and runtime calls have no category.
  kOperator,
  kRange,
  kPhase,  // in stepscope's own windows
  kPython,
  kCudaRuntime,   // CUDA's or ROCm's, whose calls the vocabulary knows by name
  kOtherRuntime,  // any other vendor's runtime or driver
  kKernel,
  kCopy,
  kMtiaTask,    // Only its name tells a kernel from a copy.
  kCollective,  // A device's work, except on XPU, where it is the host's call.
  kDeviceRange,
  kNoWork,  // summaries, counters, waits and queues
  kUnknown,
};

// The commonest come first.
inline constexpr auto kCategories = std::to_array<std::pair<std::string_view, EventCategory>>({
    {"cpu_op", EventCategory::kOperator},
    {"python_function", EventCategory::kPython},
    {"cuda_runtime", EventCategory::kCudaRuntime},
    {"kernel", EventCategory::kKernel},
    {"", EventCategory::kNone},
    {"cuda_driver", EventCategory::kCudaRuntime},
    {"user_annotation", EventCategory::kRange},
    {"gpu_user_annotation", EventCategory::kDeviceRange},
    {"gpu_memcpy", EventCategory::kCopy},
    {"gpu_memset", EventCategory::kCopy},
    {"phase", EventCategory::kPhase},
    {"mtia_ccp_events", EventCategory::kMtiaTask},
    {"collective_comm", EventCategory::kCollective},
    // Before torch 1.13
    {"Operator", EventCategory::kOperator},
    {"Runtime", EventCategory::kCudaRuntime},
    {"Kernel", EventCategory::kKernel},
    {"Memcpy", EventCategory::kCopy},
    {"Memset", EventCategory::kCopy},
});

// Of a category that is not in kCategories.
EventCategory rare_category_of(std::string_view category);

inline EventCategory category_of(std::string_view category) {
#pragma GCC unroll 32
  for (const auto& [text, known] : kCategories) {
    if (category == text) return known;
  }
  return rare_category_of(category);
}

// Judged by the category alone.
bool may_be_device_work(const TraceEvent& event);

// Whether the framework recorded the event on the host, as opposed to the device's profiler.
bool is_framework_event(const TraceEvent& event);

// Whether it is either end of the arrow from a launch to its device work.
bool is_launch_flow(const TraceEvent& event);

// Ascend records a launch only as the start of such an arrow. The arrow's id is the start time of
// the task that it leads to.
inline bool is_ascend_launch(const TraceEvent& event) {
  return event.type == 's' && event.category == "async_npu";
}

}  // namespace stepscope
