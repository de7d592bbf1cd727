#pragma once

#include <fmt/format.h>

#include <string>
#include <string_view>

#include "analysis/digest/trace/digest_trace.hpp"
#include "trace_support.hpp"

namespace stepscope::test {

inline constexpr Nanos kUs = 1'000;

// A trace in Kineto's words. Times are microseconds, as a start and a duration.
class MadeUpTrace {
 public:
  MadeUpTrace& raw(std::string_view event) {
    events_.append(event).append(",\n");
    return *this;
  }

  MadeUpTrace& event(std::string_view category, std::string_view name, Nanos start, Nanos duration,
                     int pid, int tid, std::string_view arguments = "") {
    return raw(fmt::format(
        R"({{"ph":"X","cat":"{}","name":"{}","ts":{},"dur":{},"pid":{},"tid":{},"args":{{{}}}}})",
        category, name, start, duration, pid, tid, arguments));
  }

  MadeUpTrace& op(std::string_view name, Nanos start, Nanos duration, int tid = 1) {
    return event("cpu_op", name, start, duration, kHost, tid);
  }
  MadeUpTrace& range(std::string_view name, Nanos start, Nanos duration, int tid = 1) {
    return event("user_annotation", name, start, duration, kHost, tid);
  }
  MadeUpTrace& step(int number, Nanos start, Nanos duration) {
    return range(fmt::format("ProfilerStep#{}", number), start, duration);
  }

  // The device events that follow belong to this call.
  MadeUpTrace& call(std::string_view name, Nanos start, Nanos duration, int tid = 1) {
    link_ = fmt::format(R"("correlation":{})", ++calls_);
    return event("cuda_runtime", name, start, duration, kHost, tid, link_);
  }
  MadeUpTrace& launch(Nanos start, int tid = 1) { return call("cudaLaunchKernel", start, 5, tid); }
  MadeUpTrace& kernel(std::string_view name, Nanos start, Nanos duration, int device = 0) {
    return event("kernel", name, start, duration, device, 7, link_);
  }
  MadeUpTrace& copy(std::string_view name, Nanos start, Nanos duration) {
    return event("gpu_memcpy", name, start, duration, 0, 7, link_ + R"(,"bytes":64)");
  }

  // `header` is top-level members, each followed by a comma.
  TraceDigest digest(std::string_view header = "") const {
    return digest_trace(
        TextFile(fmt::format(R"({{{}"traceEvents":[{}]}})", header, events_)).path());
  }

 private:
  static constexpr int kHost = 100;

  std::string events_;
  std::string link_ = R"("correlation":0)";
  int calls_ = 0;
};

// These match by microseconds, in the order of the fields.
inline auto is_op(std::string name, int calls, Nanos total, Nanos self) {
  return testing::FieldsAre(std::move(name), calls, total * kUs, self * kUs);
}
inline auto is_total(std::string name, int calls, Nanos total) {
  return testing::FieldsAre(std::move(name), calls, total * kUs);
}

inline PhaseMap in_microseconds(const Totals<Nanos>& phases) {
  PhaseMap map;
  for (const auto& [name, ns] : phases) map[name] = ns / kUs;
  return map;
}

}  // namespace stepscope::test
