#include "analysis/digest/trace/trace_startup.hpp"

#include <algorithm>
#include <unordered_set>

namespace stepscope {
namespace {

// An early call is a one-off if it takes this many times as long as any later one of its name.
constexpr Nanos kOneOffFactor = 10;
constexpr std::int64_t kStartingSteps = 10;
constexpr Nanos kSlowOperatorNs = 10 * TraceSpans::kSlowCallNs;

struct FirstRuns {
  std::unordered_set<std::uint64_t> links;  // of the launches of kernels that had not run before
  std::optional<Nanos> all_begun;           // by then each had run, if a third of the work follows
};

FirstRuns find_first_runs(const TraceSpans& spans) {
  FirstRuns first;
  std::vector<bool> has_run(spans.names.size());
  std::int64_t kernels = 0;
  std::int64_t since_last_new = 0;
  for (DeviceCursor device(spans); !device.done(); device.advance()) {
    if (device.work() == DeviceWork::kMemory) continue;
    const TraceSpan& kernel = device.span();
    ++kernels;
    ++since_last_new;
    if (has_run[kernel.name]) continue;
    has_run[kernel.name] = true;
    if (kernel.link != TraceSpans::kNoLink) first.links.insert(kernel.link);
    first.all_begun = kernel.start;
    since_last_new = 0;
  }
  if (3 * since_last_new < kernels) first.all_begun.reset();
  return first;
}

// Picks the calls and operators that were slow because they were the first.
class OneOffs {
 public:
  explicit OneOffs(const TraceSpans& spans)
      : spans_(spans),
        first_(find_first_runs(spans)),
        longest_later_(spans.names.size(), -1),
        longest_repeat_(spans.names.size()) {
    const auto& steps = spans.steps;
    first_round_end_ = steps.size() > 1 ? steps[1].start_ns : first_.all_begun;
    collect(spans.calls, TraceSpans::kSlowCallNs, slow_calls_);
    collect(spans.other_calls, TraceSpans::kSlowCallNs, slow_calls_);
    if (first_round_end_) collect(spans.ops, kSlowOperatorNs, slow_ops_);
    for (const TraceSpan& call : slow_calls_) {
      if (first_.links.contains(call.link)) continue;
      longest_repeat_[call.name] = std::max(longest_repeat_[call.name], call.duration());
    }
  }

  // By start, the longer first.
  std::vector<TraceSpan> all() const {
    std::vector<TraceSpan> found;
    for (const TraceSpan& call : slow_calls_) {
      if (is_one_off_call(call)) found.push_back(call);
    }
    for (const TraceSpan& op : slow_ops_) {
      // An operator that never runs again may as well be what the job is for.
      if (longest_later_[op.name] >= 0 && is_slow_only_at_first(op)) found.push_back(op);
    }
    std::ranges::stable_sort(
        found, {}, [](const TraceSpan& span) { return std::pair(span.start, -span.end); });
    return found;
  }

 private:
  void collect(const SpanLog& log, Nanos least_ns, std::vector<TraceSpan>& slow) {
    for (SpanLog::Cursor cursor(log); !cursor.done(); cursor.advance()) {
      const TraceSpan& span = cursor.span();
      if (span.duration() >= least_ns) slow.push_back(span);
      if (!first_round_end_ || span.start < *first_round_end_) continue;
      longest_later_[span.name] = std::max(longest_later_[span.name], span.duration());
    }
  }

  bool is_one_off_call(const TraceSpan& call) const {
    const NameTraits& name = spans_.traits[call.name];
    if (name.blocks_elsewhere) return false;
    // A library begins with a cudaFree. Late in a job that is rather an occasional empty_cache().
    const bool is_late = !spans_.steps.empty() && spans_.steps.front().step >= kStartingSteps;
    if (is_late && name.blocks) return false;
    // A kernel's code is loaded by its first launch. A graph's launch may be slow every time.
    if (!name.launches_graph && first_.links.contains(call.link))
      return call.duration() / 2 > longest_repeat_[call.name];
    return first_round_end_ ? is_slow_only_at_first(call) : name.initialises;
  }

  bool is_slow_only_at_first(const TraceSpan& span) const {
    // Without steps, what seems to repeat may be a model's layers, and the copy that of each batch.
    if (spans_.steps.size() < 2 && spans_.traits[span.name].copies) return false;
    return span.start < first_round_end_ &&
           span.duration() / kOneOffFactor > longest_later_[span.name];
  }

  const TraceSpans& spans_;
  FirstRuns first_;
  std::optional<Nanos> first_round_end_;  // Empty unless the trace shows its work more than once.
  std::vector<Nanos> longest_later_;      // by name; -1 if there is no call after the first round
  std::vector<Nanos> longest_repeat_;     // by name, of the slow calls that launch nothing new
  std::vector<TraceSpan> slow_calls_, slow_ops_;
};

// The parts of `calls` in which no device had work. They rise and do not overlap.
std::vector<TraceSpan> idle_parts_of(const std::vector<TraceSpan>& calls, const TraceSpans& spans) {
  std::vector<TraceSpan> parts;
  DeviceCursor device(spans);
  Nanos now = -kTraceHorizonNs;
  for (const TraceSpan& call : calls) {
    now = std::max(now, call.start);
    const auto idle_until = [&](Nanos time) {
      if (time > now) parts.push_back({std::exchange(now, time), time, call.name});
    };
    for (; !device.done() && device.span().start < call.end; device.advance()) {
      idle_until(device.span().start);
      now = std::max(now, device.span().end);
    }
    idle_until(call.end);
  }
  return parts;
}

}  // namespace

Startup find_startup(const TraceSpans& spans, const std::vector<Stretch>& timeline) {
  const std::vector<TraceSpan> parts = idle_parts_of(OneOffs(spans).all(), spans);
  if (parts.empty()) return {};
  Startup startup;
  Tally<NamedTotal> costs;
  Nanos startup_ns = 0;
  Nanos judged_ns = 0;
  auto next = parts.begin();
  for (Stretch rest : timeline) {
    judged_ns += rest.end - rest.start;
    while (next != parts.end() && next->end <= rest.start) ++next;
    for (auto part = next; rest.phase != kData && part != parts.end() && part->start < rest.end;
         ++part) {
      const Nanos start = std::max(part->start, rest.start);
      if (start > rest.start) startup.rest.push_back({rest.start, start, rest.step, rest.phase});
      rest.start = std::min(part->end, rest.end);
      costs.count(part->name, rest.start - start);
      startup_ns += rest.start - start;
    }
    if (rest.start < rest.end) startup.rest.push_back(rest);
  }
  if (startup_ns <= judged_ns / 100) return {};
  startup.costs = costs.ranked(spans.names);
  return startup;
}

}  // namespace stepscope
