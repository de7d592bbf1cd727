#include "analysis/digest/trace/trace_timeline.hpp"

namespace stepscope {
namespace {

// The autograd engine marks each node, and not its own work between two.
constexpr Nanos kLongestPauseInBackward = 100'000;

// The innermost mark wins, but for these: a module that runs during backward is a recomputation.
bool keeps_inner_marks_out(BuiltinName outer, BuiltinName inner) {
  return outer == kEval || outer == kCheckpoint || outer == kCompile ||
         (inner == kForward && (outer == kBackward || outer == kData));
}

// Turns marks, which come by start, into stretches that do not overlap.
class MarkFlattener {
 public:
  void add(const TraceSpan& mark, const NameTraits& name) {
    run_until(mark.start);
    BuiltinName phase = name.phase;
    if (!open_.empty() && keeps_inner_marks_out(open_.back().phase, phase)) {
      phase = open_.back().phase;
    }
    if (name.is_backward_node && open_.empty() && !flat_.empty()) {
      Stretch& last = flat_.back();
      if (last.phase == kBackward && mark.start - last.end <= kLongestPauseInBackward) {
        last.end = mark.start;
      }
    }
    open_.push_back({mark.end, phase});
  }

  std::vector<Stretch> finish() {
    run_until(kTraceHorizonNs);
    return std::move(flat_);
  }

 private:
  struct OpenMark {
    Nanos end;
    BuiltinName phase;
  };

  void run_until(Nanos time) {
    while (!open_.empty()) {
      const auto [end, phase] = open_.back();
      extend(std::min(end, time), phase);
      if (end > time) break;
      open_.pop_back();
    }
    now_ = time;
  }

  void extend(Nanos end, BuiltinName phase) {
    if (end <= now_) return;
    if (!flat_.empty() && flat_.back().phase == phase && flat_.back().end == now_) {
      flat_.back().end = end;
    } else {
      flat_.push_back({.start = now_, .end = end, .step = 0, .phase = phase});
    }
    now_ = end;
  }

  std::vector<OpenMark> open_;
  std::vector<Stretch> flat_;
  Nanos now_ = -kTraceHorizonNs;
};

// Only the thread that marks the steps counts, since another may prefetch without holding anything
// up. Backward is the exception: that thread waits while the engine's threads run it.
std::vector<Stretch> marked_stretches(const TraceSpans& spans) {
  MarkFlattener flattener;
  for (SpanLog::Cursor cursor(spans.marks); !cursor.done(); cursor.advance()) {
    const TraceSpan& mark = cursor.span();
    const NameTraits& name = spans.traits[mark.name];
    if (spans.steps.empty() || spans.threads[mark.track].has_steps || name.phase == kBackward) {
      flattener.add(mark, name);
    }
  }
  return flattener.finish();
}

}  // namespace

Totals<Nanos> PhaseSums::named() const {
  Totals<Nanos> totals;
  for (std::size_t phase = kOther + 1; phase < ns_.size(); ++phase) {
    if (ns_[phase] > 0) totals.add(kBuiltinNames[phase], ns_[phase]);
  }
  if (ns_[kOther] > 0) totals.add(kBuiltinNames[kOther], ns_[kOther]);
  return totals;
}

std::vector<Stretch> build_timeline(const TraceSpans& spans) {
  const std::vector<Stretch> marked = marked_stretches(spans);
  TimelineCursor marks(marked);
  std::vector<Stretch> timeline;
  Nanos now = -kTraceHorizonNs;
  const auto cut = [&](Nanos start, Nanos end, std::uint32_t step) {
    const auto run_until = [&](Nanos time, BuiltinName phase) {
      if (time > now) timeline.push_back({std::exchange(now, time), time, step, phase});
    };
    now = std::max(now, start);
    marks.each_overlap(now, end, [&](const Stretch& mark, Nanos /*ns*/) {
      run_until(mark.start, kOther);
      run_until(std::min(mark.end, end), mark.phase);
    });
    run_until(end, kOther);
  };
  for (std::uint32_t index = 0; index < spans.steps.size(); ++index) {
    const TraceStep& step = spans.steps[index];
    cut(step.start_ns, step.start_ns + step.duration_ns, index);
  }
  if (spans.steps.empty() && spans.first_ns && spans.last_ns)
    cut(*spans.first_ns, *spans.last_ns, 0);
  return timeline;
}

}  // namespace stepscope
