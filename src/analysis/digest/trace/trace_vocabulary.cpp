#include "analysis/digest/trace/trace_vocabulary.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <initializer_list>

#include "import/chrome/dispatch_mode.hpp"

namespace stepscope {
namespace {

using Words = std::initializer_list<std::string_view>;

bool is_one_of(std::string_view text, Words words) {
  return std::ranges::find(words, text) != words.end();
}

bool starts_with_any(std::string_view text, Words words) {
  return std::ranges::any_of(words, [&](auto word) { return text.starts_with(word); });
}

bool contains_any(std::string_view text, Words words) {
  return std::ranges::any_of(words,
                             [&](auto word) { return text.find(word) != std::string_view::npos; });
}

std::string ascii_lower(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return lower;
}

// Before torch 1.10 the engine marks only the nodes themselves, such as AddBackward0.
bool is_backward_node(std::string_view name) {
  if (starts_with_any(name, {"autograd::engine::evaluate_function", "torch::autograd::"})) {
    return true;
  }
  return name.substr(0, name.find_last_not_of("0123456789") + 1).ends_with("Backward") &&
         !starts_with_any(name, {"aclnn", "Backward"});
}

BuiltinName phase_marked_by(std::string_view name) {
  if (name.starts_with("enumerate(DataLoader)") || name.ends_with("_dataloader_next")) return kData;
  if (starts_with_any(name, {"Optimizer.step#", "Optimizer.zero_grad#"})) return kOptimizer;
  if (name.ends_with(".forward") || is_module_call(name)) return kForward;
  if (name.ends_with(".backward") || is_backward_node(name)) return kBackward;
  if (name.ends_with("(dynamo_timed)")) return kCompile;

  // A range that is named after a phase, as in "forward" or "## forward ##".
  const std::size_t first = name.find_first_not_of("# ");
  if (first == std::string_view::npos) return kOther;
  const std::string word = ascii_lower(name.substr(first, name.find_last_not_of("# ") + 1 - first));
  for (NameId phase = kData; phase < kPaused; ++phase) {
    if (word == kBuiltinNames[phase]) return static_cast<BuiltinName>(phase);
  }
  return kOther;
}

// An asynchronous copy to pageable memory blocks too, which only its times show.
bool blocks_the_host(std::string_view call) {
  if (call.starts_with("AscendCL@")) return call.starts_with("AscendCL@aclrtSynchronize");
  if (!starts_with_any(call, {"cu", "hip"})) return false;
  return contains_any(call, {"Synchronize"}) || is_one_of(call, {"cudaFree", "hipFree"}) ||
         (contains_any(call, {"Memcpy"}) && !contains_any(call, {"Async"}));
}

DeviceWork work_on_ascend(std::string_view name) {
  if (is_one_of(name, {"MEMCPY_ASYNC", "MemcopyAsync"})) return DeviceWork::kMemory;
  const bool is_control =
      is_one_of(name, {"SDMA", "Other", "Write Value", "Notify Wait"}) ||
      starts_with_any(name, {"EVENT_", "NOTIFY_", "PROFILING_", "REDUCE_ASYNC"});
  return is_control ? DeviceWork::kNone : DeviceWork::kCompute;
}

DeviceWork work_on_mtia(std::string_view name) {
  if (is_one_of(name, {"event_wait", "event_record"})) return DeviceWork::kNone;
  return name == "dma_request" ? DeviceWork::kMemory : DeviceWork::kCompute;
}

// By a kernel's name in lower case; empty if the kernel does not communicate. NVSHMEM's own
// collectives are named like barrier_on_stream_kernel_threadgroup.
std::string_view library_of_kernel(std::string_view lower) {
  if (contains_any(lower, {"deep_ep", "deepep"})) return "deep_ep";
  if (contains_any(lower, {"nvshmem", "rocshmem", "_on_stream_kernel"})) return "nvshmem";
  if (contains_any(lower, {"oneccl_"})) return "oneccl";
  if (contains_any(lower, {"nccl"}) && !lower.starts_with("rccl")) return "nccl";
  return contains_any(lower, {"rccl"}) ? "rccl" : "";
}

}  // namespace

EventCategory category_of(std::string_view category) {
  using enum EventCategory;
  using namespace std::string_view_literals;
  if (category == "cpu_op"sv || category == "Operator"sv) return kOperator;
  if (category == "python_function"sv) return kPython;
  if (is_cuda_runtime(category)) return kRuntime;
  if (category == "kernel"sv || category == "Kernel"sv) return kKernel;
  if (category.empty()) return kNone;
  if (category == "user_annotation"sv) return kRange;
  if (category == "phase"sv) return kPhase;
  if (is_one_of(category, {"gpu_memcpy", "gpu_memset", "Memcpy", "Memset"})) return kCopy;
  if (category.ends_with("_runtime") || category.ends_with("_driver")) return kRuntime;
  if (category == kMtiaCategory || category == kCollectiveCategory) return kKernel;
  return category == "gpu_user_annotation"sv ? kDeviceRange : kUnknown;
}

bool is_cuda_runtime(std::string_view category) {
  using namespace std::string_view_literals;
  return category == "cuda_runtime"sv || category == "cuda_driver"sv || category == "Runtime"sv;
}

bool holds_no_work(std::string_view category) {
  return is_one_of(category, {"Trace", "overhead", "enqueue", "dequeue", "GC", "loader",
                              "mtia_insight", "xpu_scope_profiler"}) ||
         category.ends_with("_sync") || category.ends_with("_event") ||
         category.ends_with("_counters") || category.ends_with("_profiler_range");
}

[[gnu::noinline]] NameTraits traits_of(std::string_view name) {
  const std::string lower = ascii_lower(name);
  return {
      .phase = phase_marked_by(name),
      .is_backward_node = is_backward_node(name),
      .is_aten = name.starts_with("aten::"),
      .is_bookkeeping = name == "record_param_comms",
      .is_dispatch_mode = name == kDispatchModeRange,
      .reads_scalar = name == "aten::_local_scalar_dense",
      .is_gloo = name.starts_with("gloo:"),
      .is_all_to_all = contains_any(lower, {"alltoall", "all_to_all"}),
      .is_send_or_receive = is_one_of(name, {"c10d::send", "c10d::recv_"}),
      .copies =
          is_one_of(name, {"aten::to", "aten::_to_copy", "aten::copy_", "aten::pin_memory"}) ||
          contains_any(name, {"Memcpy", "MemoryCopy"}),
      .launches = contains_any(name, {"Launch", "Memcpy", "Memset"}),
      .blocks = blocks_the_host(name),
      .blocks_elsewhere =
          contains_any(lower, {"synchronize"}) || is_one_of(name, {"urEventWait", "urQueueFinish"}),
      .initialises = contains_any(
          name, {"Create", "ModuleLoad", "LibraryLoad", "Init", "GetDevice", "DeviceGet",
                 "SetDevice", "CtxRetain", "FuncGet", "FuncSet", "GetSymbol", "Occupancy"}),
      .launches_graph = contains_any(name, {"GraphLaunch"}),
      .is_collective = !library_of_kernel(lower).empty(),
      .copies_to_host = starts_with_any(name, {"Memcpy DtoH", "Memcpy D2H", "Memcpy D2M"}),
      .is_hccl = name.starts_with("hcom_"),
      .ascend_work = work_on_ascend(name),
      .mtia_work = work_on_mtia(name),
  };
}

std::string_view collective_library(std::string_view name) {
  if (name.starts_with("gloo:")) return "gloo";
  if (name.starts_with("hcom_")) return "hccl";
  const std::string_view library = library_of_kernel(ascii_lower(name));
  return library.empty() ? "other" : library;
}

// gloo:all_reduce, hcom_allReduce__868_0_1, ncclDevKernel_AllReduce_Sum_f32_RING_LL(...),
// void deep_ep::intranode::dispatch<8>(...).
std::string collective_operation(std::string_view name, std::string_view stated) {
  if (stated.empty() && name.starts_with("gloo:")) stated = name.substr(name.find(':') + 1);
  if (stated.empty()) {
    name = name.substr(0, name.find_first_of("(<"));
    const std::size_t scope = name.rfind("::");
    if (scope != std::string_view::npos && !contains_any(name.substr(scope), {"ccl"})) {
      stated = name.substr(scope + 2);
    } else {
      name.remove_prefix(name.find('_') + 1);  // nothing, if it has none
      stated = name.substr(0, name.find('_'));
    }
  }
  std::string operation = ascii_lower(stated);
  std::erase(operation, '_');
  return operation;
}

bool is_point_to_point(std::string_view operation) {
  return is_one_of(operation, {"send", "recv", "recvanysource", "receive", "sendrecv",
                               "batchsendrecv", "batchopissue"});
}

std::string torch_device_name(std::int64_t type, std::int64_t index) {
  switch (type) {
    case 0:
      return "cpu";
    case 1:
    case 6:  // torch calls AMD's devices cuda too.
      return fmt::format("cuda:{}", index);
    case 12:
      return fmt::format("xpu:{}", index);
    default:
      return fmt::format("device:{}", index);
  }
}

}  // namespace stepscope
