#include "output/export/step_cut.hpp"

#include <algorithm>

#include "analysis/digest/trace/trace_vocabulary.hpp"

namespace stepscope {
namespace {

// The arrows from a launch to its work. On Ascend their id is the start of the task.
bool is_launch_flow(const TraceEvent& event) {
  return (event.type == 's' || event.type == 'f') &&
         (event.category == "ac2g" || event.category.starts_with("async")) &&
         event.category != "async_task_queue";
}

}  // namespace

void StepCut::Links::add(std::optional<std::int64_t> id, bool is_inside) {
  if (id) (is_inside ? inside : outside).push_back(*id);
}

void StepCut::Links::sort() {
  std::ranges::sort(inside);
  std::ranges::sort(outside);
}

bool StepCut::Links::is_inside(std::optional<std::int64_t> id, bool otherwise) const {
  if (!id) return otherwise;
  return std::ranges::binary_search(inside, *id) ||
         (otherwise && !std::ranges::binary_search(outside, *id));
}

StepCut::StepCut(const WindowDigest& window, const TraceDigest& rank, StepRange range,
                 const ReadOptions& options)
    : range_(range) {
  const Nanos to_file = rank.base_time_ns.value_or(0) - window.base_ns.value_or(0);
  for (const TraceStep& step : rank.steps) {
    if (!range.contains(step.step)) continue;
    const Nanos start = step.start_ns + to_file;
    if (times_.empty() || start > times_.back().second) times_.emplace_back(start, start);
    times_.back().second = std::max(times_.back().second, start + step.duration_ns);
  }
  read_trace(
      window.trace,
      [&](const TraceEvent& event) {
        const EventCategory category = category_of(event.category);
        if (category == EventCategory::kRuntime) {
          launches_.add(event.correlation, begins_inside(event));
        } else if (category == EventCategory::kRange) {
          annotations_.add(event.external_id, begins_inside(event));
        } else if (event.type == 's' && event.category == "async_npu") {
          launches_.add(parse_integer(event.id), begins_inside(event));
        }
      },
      options);
  launches_.sort();
  annotations_.sort();
}

bool StepCut::keeps(const TraceEvent& event) const {
  if (event.type == 'M') return true;
  if (const auto step = step_number(event.name)) return range_.contains(*step);
  const bool by_time = begins_inside(event);
  if (is_launch_flow(event)) return launches_.is_inside(parse_integer(event.id), by_time);
  switch (category_of(event.category)) {
    case EventCategory::kKernel:
    case EventCategory::kCopy:
      return launches_.is_inside(event.correlation, by_time);
    case EventCategory::kNone:
      return launches_.is_inside(event.start_ns, by_time);
    case EventCategory::kDeviceRange:
      return annotations_.is_inside(event.external_id, by_time);
    default:
      return by_time;
  }
}

bool StepCut::begins_inside(const TraceEvent& event) const {
  if (!event.start_ns) return false;
  const auto time =
      std::ranges::upper_bound(times_, *event.start_ns, {}, &std::pair<Nanos, Nanos>::second);
  return time != times_.end() && time->first <= *event.start_ns;
}

}  // namespace stepscope
