#include "trace_generator.hpp"

#include <fmt/compile.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <string>

#include "base/clock.hpp"
#include "base/output_file.hpp"

namespace stepscope {
namespace {

constexpr int kHostPid = 4100;
constexpr int kBackwardTid = 4188;

struct Layer {
  std::string_view outer, inner, node;
};

constexpr std::array<Layer, 4> kLayers = {{
    {"aten::linear", "aten::addmm", "AddmmBackward0"},
    {"aten::layer_norm", "aten::native_layer_norm", "NativeLayerNormBackward0"},
    {"aten::relu", "aten::clamp_min", "ReluBackward0"},
    {"aten::dropout", "aten::native_dropout", "NativeDropoutBackward0"},
}};

// Plays the job, and writes the events of one side. Both sides see the same times.
class Job {
 public:
  enum class Side { kHost, kDevice };

  Job(Output& output, Side side, bool dense) : output_(output), side_(side), dense_(dense) {}

  void step(int number, std::uint64_t layers) {
    const Nanos start = host_ns_;
    range("enumerate(DataLoader)#_MultiProcessingDataLoaderIter.__next__",
          [&] { host_ns_ += vary(400'000); });
    range("DistributedDataParallel.forward", [&] {
      for (std::uint64_t i = 0; i < layers; ++i)
        layer(i, kHostPid, kLayers[i % kLayers.size()].outer);
    });
    for (std::uint64_t i = 0; i < layers; ++i) {
      layer(
          i, kBackwardTid,
          fmt::format("autograd::engine::evaluate_function: {}", kLayers[i % kLayers.size()].node));
      if (i % 100 == 0)
        launch(kBackwardTid,
               "ncclDevKernel_AllReduce_Sum_f32_RING_LL(ncclDevKernelArgsStorage<4096ul>)");
    }
    range("Optimizer.step#AdamW.step", [&] { layer(0, kHostPid, "aten::_foreach_add_"); });
    const Nanos wait_ns = std::max<Nanos>(device_ns_ - host_ns_, 0) + 5'000;
    op(kHostPid, "aten::item", wait_ns + 2'000);
    call(kHostPid, "cudaStreamSynchronize", wait_ns);
    host_ns_ += 2'000;
    host_event("user_annotation", fmt::format("ProfilerStep#{}", number), kHostPid, start,
               host_ns_ - start);
  }

 private:
  template <typename Body>
  void range(std::string_view name, Body&& body) {
    const Nanos start = host_ns_;
    body();
    host_event("user_annotation", name, kHostPid, start, host_ns_ - start);
  }

  void layer(std::uint64_t index, int tid, std::string_view outer) {
    const Nanos end = host_ns_ + 20'000 + vary(8'000);
    op(tid, outer, end - host_ns_);
    op(tid, kLayers[index % kLayers.size()].inner, end - host_ns_ - 1'000);
    op(tid, "aten::empty", vary(300));
    launch(tid,
           fmt::format(
               "void at::native::vectorized_elementwise_kernel<4, at::native::Functor{}<float>, "
               "at::detail::Array<char*, 3> >(int, at::detail::Array<char*, 3>)",
               index % 97));
    host_ns_ = end + vary(3'000);
  }

  void op(int tid, std::string_view name, Nanos duration) {
    host_event("cpu_op", name, tid, host_ns_, duration);
    host_ns_ += 700;
  }

  void launch(int tid, std::string_view kernel) {
    const Nanos launched = host_ns_;
    call(tid, "cudaLaunchKernel", vary(5'000));
    const Nanos start = std::max(device_ns_ + 1'000, host_ns_ + 3'000);
    device_ns_ = start + vary(24'000);
    if (side_ == Side::kHost || dense_) return;
    begin("kernel", kernel, 0, 7, start, device_ns_ - start);
    output_.print(R"(
    "args": {{
      "External id": {}, "queued": 0, "device": 0, "context": 1, "stream": 7, "correlation": {},
      "registers per thread": 32, "shared memory": 0, "blocks per SM": 7.757576, "warps per SM": 31.030304,
      "grid": [1024, 1, 1], "block": [128, 1, 1], "est. achieved occupancy %": 48
    }}
  }},)",
                  external_id_, correlation_);
    flow('f', 0, 7, start);
    flow('s', kHostPid, tid, launched);
  }

  void call(int tid, std::string_view name, Nanos duration) {
    correlation_ += 7;
    host_ns_ += duration;
    if (side_ == Side::kHost || dense_) return;
    begin("cuda_runtime", name, kHostPid, tid, host_ns_ - duration, duration);
    output_.print(R"(
    "args": {{
      "External id": {}, "cbid": 211, "correlation": {}
    }}
  }},)",
                  external_id_, correlation_);
  }

  void host_event(std::string_view category, std::string_view name, int tid, Nanos start,
                  Nanos duration) {
    ++external_id_;
    if (side_ != Side::kHost) return;
    if (dense_) {
      output_.print(R"({{"ph":"X","cat":"{}","name":"{}","pid":{},"tid":{},"ts":{},"dur":{}}},)",
                    category, name, kHostPid, tid, microseconds(start), microseconds(duration));
      return;
    }
    begin(category, name, kHostPid, tid, start, duration);
    output_.print(R"(
    "args": {{
      "External id": {0}, "Record function id": 0, "Sequence number": {1}, "Fwd thread id": 0, "Ev Idx": {0}
    }}
  }},)",
                  external_id_, external_id_ / 3);
  }

  void begin(std::string_view category, std::string_view name, int pid, int tid, Nanos start,
             Nanos duration) {
    output_.print(R"(
  {{
    "ph": "X", "cat": "{}", "name": "{}", "pid": {}, "tid": {},
    "ts": {}, "dur": {},)",
                  category, name, pid, tid, microseconds(start), microseconds(duration));
  }

  void flow(char type, int pid, int tid, Nanos time) {
    output_.print(R"(
  {{
    "ph": "{}", "id": {}, "pid": {}, "tid": {}, "ts": {},
    "cat": "ac2g", "name": "ac2g"
  }},)",
                  type, correlation_, pid, tid, microseconds(time));
  }

  static std::string microseconds(Nanos ns) {
    return fmt::format(FMT_COMPILE("{}.{:03}"), ns / 1000, ns % 1000);
  }

  // From a half to one and a half times `ns`.
  Nanos vary(Nanos ns) {
    random_ = random_ * 6364136223846793005U + 1442695040888963407U;
    return ns / 2 + static_cast<Nanos>(random_ >> 33U) % ns;
  }

  Output& output_;
  Side side_;
  bool dense_;
  Nanos host_ns_ = 3'743'411'222'487'063;
  Nanos device_ns_ = 0;
  std::int64_t external_id_ = 0;
  std::int64_t correlation_ = 0;
  std::uint64_t random_ = 1;
};

void write_events(Output& output, const TracePlan& plan, std::uint64_t layers) {
  for (const Job::Side side : {Job::Side::kHost, Job::Side::kDevice}) {
    Job job(output, side, plan.dense);
    for (int step = 0; step < plan.steps; ++step) job.step(step, layers);
  }
}

std::uint64_t layers_for(const TracePlan& plan) {
  constexpr std::uint64_t kSample = 1000;
  std::uint64_t bytes = 0;
  Output counter([&](std::string_view text) { bytes += text.size(); });
  write_events(counter, {.steps = 1, .dense = plan.dense}, kSample);
  counter.flush();
  return plan.bytes * kSample / bytes / static_cast<std::uint64_t>(plan.steps) + 1;
}

}  // namespace

void generate_trace(const fs::path& path, const TracePlan& plan) {
  write_file(path, [&](Output& output) {
    output.print(R"({{
  "schemaVersion": 1,
  "deviceProperties": [{{"id": 0, "name": "Generated GPU"}}],
  "distributedInfo": {{"backend": "nccl", "rank": {}, "world_size": {}}},
  "baseTimeNanoseconds": 1735632360000000000,
  "traceEvents": [)",
                 plan.rank, plan.world_size);
    write_events(output, plan, layers_for(plan));
    output.write(R"(
  {"name": "process_name", "ph": "M", "ts": 0, "pid": 0, "tid": 0, "args": {"name": "python"}}
  ]
}
)");
  });
}

}  // namespace stepscope
