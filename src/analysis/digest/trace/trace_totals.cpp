#include "analysis/digest/trace/trace_totals.hpp"

#include <algorithm>

#include "import/chrome/dispatch_mode.hpp"

namespace stepscope {
namespace {

struct OpTallies {
  Tally<OpTotal> all;
  Tally<NamedTotal> judged;
};

// One thread's open calls. A call's parent is the innermost that does not end before it, so a
// partial overlap is no nesting.
class SelfTimes {
 public:
  // Returns whether it is a call of its own, and not a dispatch mode's redispatch.
  bool enter(const TraceSpan& op, bool is_mode, bool is_judged, OpTallies& totals) {
    leave_before(op.end, totals);
    bool is_own = true;
    if (!stack_.empty()) {
      Call& parent = stack_.back();
      parent.self_ns = std::max<Nanos>(parent.self_ns - op.duration(), 0);
      is_own = !parent.awaits_redispatch || !was_intercepted(op.name);
      parent.awaits_redispatch &= is_own;
    }
    stack_.push_back({op.end, op.duration(), op.name, is_mode, is_judged});
    return is_own;
  }

  void leave_before(Nanos end, OpTallies& totals) {
    for (; !stack_.empty() && stack_.back().end < end; stack_.pop_back()) {
      const Call& call = stack_.back();
      add_saturating(totals.all[call.name].self_ns, call.self_ns);
      if (call.is_judged) totals.judged.count(call.name, call.self_ns);
    }
  }

 private:
  struct Call {
    Nanos end;
    Nanos self_ns;
    std::uint32_t name;
    bool awaits_redispatch;
    bool is_judged;
  };

  // By the mode whose range is innermost.
  bool was_intercepted(std::uint32_t name) const {
    const auto mode = stack_.end() - 1;
    const auto levels = std::min<std::ptrdiff_t>(kMostLevelsToIntercepted, mode - stack_.begin());
    return std::ranges::find(mode - levels, mode, name, &Call::name) != mode;
  }

  std::vector<Call> stack_;
};

// The length of the union of spans that come by start.
class Coverage {
 public:
  void add(const TraceSpan& span) {
    if (span.end <= end_) return;
    ns_ += span.end - std::max(span.start, end_);
    end_ = span.end;
  }

  Nanos ns() const { return ns_; }
  Nanos end() const { return end_; }

 private:
  Nanos ns_ = 0;
  Nanos end_ = -kTraceHorizonNs;
};

struct DeviceCoverage {
  std::optional<Nanos> start;
  Coverage all, kernels, compute, communication, memory;

  void add(const TraceSpan& span, DeviceWork work) {
    if (!start) start = span.start;
    all.add(span);
    if (work == DeviceWork::kMemory) {
      memory.add(span);
      return;
    }
    kernels.add(span);
    (work == DeviceWork::kCompute ? compute : communication).add(span);
  }

  void add_to(DeviceFigures& figures) const {
    if (!start) return;
    ++figures.device_count;
    add_saturating(figures.span_ns, all.end() - *start);
    add_saturating(figures.busy_ns, all.ns());
    add_saturating(figures.idle_ns, all.end() - *start - all.ns());
    add_saturating(figures.compute_ns, compute.ns());
    add_saturating(figures.communication_ns, communication.ns());
    add_saturating(figures.exposed_communication_ns, kernels.ns() - compute.ns());
    add_saturating(figures.memory_ns, memory.ns());
  }
};

}  // namespace

OpFigures total_ops(const TraceSpans& spans) {
  OpFigures figures;
  figures.calls_by_step.resize(spans.steps.size());
  OpTallies totals;
  std::vector<SelfTimes> threads(spans.threads.size());
  std::size_t steps_begun = 0;
  for (SpanLog::Cursor cursor(spans.ops); !cursor.done(); cursor.advance()) {
    const TraceSpan& op = cursor.span();
    while (steps_begun < spans.steps.size() && spans.steps[steps_begun].start_ns <= op.start) {
      ++steps_begun;
    }
    const TraceStep* step = steps_begun > 0 ? &spans.steps[steps_begun - 1] : nullptr;
    const bool in_step = step != nullptr && op.start - step->start_ns < step->duration_ns;
    const bool is_mode = spans.traits[op.name].is_dispatch_mode;
    if (!threads[op.track].enter(op, is_mode, in_step || spans.steps.empty(), totals)) continue;
    ++figures.calls;
    totals.all.count(op.name, op.duration());
    if (in_step) ++figures.calls_by_step[steps_begun - 1];
  }
  for (SelfTimes& thread : threads) thread.leave_before(kTraceHorizonNs + 1, totals);
  figures.ops = totals.all.ranked(spans.names);
  figures.judged_ops = totals.judged.ranked(spans.names);
  return figures;
}

std::optional<DeviceFigures> total_device(const TraceSpans& spans) {
  DeviceCursor cursor(spans);
  if (cursor.done()) return std::nullopt;
  DeviceFigures figures;
  Tally<NamedTotal> kernels;
  Tally<CopyTotal> copies;
  std::vector<DeviceCoverage> devices(spans.processes.size() + 1);
  for (; !cursor.done(); cursor.advance()) {
    const TraceSpan& span = cursor.span();
    devices[cursor.device()].add(span, cursor.work());
    if (cursor.work() == DeviceWork::kMemory) {
      add_saturating(copies.count(span.name, span.duration()).bytes,
                     static_cast<std::int64_t>(cursor.bytes_or_label()));
    } else {
      ++figures.kernel_calls;
      kernels.count(span.name, span.duration());
    }
  }
  for (const DeviceCoverage& device : devices) device.add_to(figures);
  figures.top_kernels = kernels.ranked(spans.names);
  figures.copies = copies.ranked(spans.names);
  return figures;
}

}  // namespace stepscope
