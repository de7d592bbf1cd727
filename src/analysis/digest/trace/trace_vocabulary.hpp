// What the names and categories of torch.profiler's and torch_npu's traces mean.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/phases.hpp"
#include "base/text.hpp"

namespace stepscope {

enum class EventCategory : std::uint8_t {
  kNone,  // as on Ascend's devices
  kOperator,
  kRange,  // a user's or a framework's
  kPhase,  // in a window of ours: a phase of the training thread, on a track of its own
  kPython,
  kRuntime,  // a call of any vendor's runtime or driver
  kKernel,   // On MTIA only the name tells a kernel from a copy.
  kCopy,
  kDeviceRange,  // repeats a range on the device
  kUnknown,
};

EventCategory category_of(std::string_view category);

// Whether a category of kRuntime is CUDA's or ROCm's, whose launches are known by their names.
bool is_cuda_runtime(std::string_view category);

// Whether a category of kUnknown is known to hold no work: summaries, counters, waits and queues.
bool holds_no_work(std::string_view category);

// MTIA's device events, and a collective library's own: on XPU those are the host's calls.
inline constexpr std::string_view kMtiaCategory = "mtia_ccp_events";
inline constexpr std::string_view kCollectiveCategory = "collective_comm";

enum class DeviceWork : std::uint8_t {
  kNone,
  kCompute,
  kCommunication,
  kMemory,
  kCommunicationUnlessOnHost,  // DeviceCursor decides.
};

// Worked out once for each name. A field applies only to events of the kind that it speaks of.
struct NameTraits {
  BuiltinName phase = kOther;  // that an operator or a range marks
  bool is_backward_node = false;
  bool is_aten = false;
  bool is_bookkeeping = false;  // an operator that only carries arguments for the profiler
  bool is_dispatch_mode = false;
  bool reads_scalar = false;
  bool is_gloo = false;
  bool is_all_to_all = false;
  bool is_send_or_receive = false;
  bool copies = false;  // also of a runtime call

  bool launches = false;  // of a call of CUDA's, ROCm's or Ascend's runtime
  bool blocks = false;
  bool blocks_elsewhere = false;  // of a call of any other runtime
  bool initialises = false;       // It loads code, or creates a context, a stream or the like.
  bool launches_graph = false;

  bool is_collective = false;  // of a kernel
  bool copies_to_host = false;
  bool is_hccl = false;
  DeviceWork ascend_work = DeviceWork::kNone;  // in the process "Ascend Hardware"
  DeviceWork mtia_work = DeviceWork::kNone;
};

NameTraits traits_of(std::string_view name);

// The N of ProfilerStep#N.
inline std::optional<std::int64_t> step_number(std::string_view name) {
  constexpr std::string_view kPrefix = "ProfilerStep#";
  if (!name.starts_with(kPrefix)) return std::nullopt;
  name.remove_prefix(kPrefix.size());
  // Sums of step numbers must not overflow.
  constexpr std::size_t kMostDigits = 18;
  return name.starts_with('-') || name.size() > kMostDigits ? std::nullopt : parse_integer(name);
}

// Whether a Python function is the call of a torch.nn.Module.
inline bool is_module_call(std::string_view name) { return name.starts_with("nn.Module: "); }

// Of a collective's kernel or range. `stated` is the event's "Collective name", if it has one.
std::string_view collective_library(std::string_view name);
std::string collective_operation(std::string_view name, std::string_view stated);

// Whether such an operation is between two ranks, alone or in a batch.
bool is_point_to_point(std::string_view operation);

// By c10::DeviceType and index: "cpu", "cuda:0".
std::string torch_device_name(std::int64_t type, std::int64_t index);

}  // namespace stepscope
