#include "output/export/step_filter.hpp"

#include <algorithm>

#include "import/registry.hpp"

namespace stepscope {

void StepFilter::Ids::add(std::optional<std::int64_t> id, bool is_inside) {
  if (id) (is_inside ? inside : outside).push_back(*id);
}

void StepFilter::Ids::sort() {
  std::ranges::sort(inside);
  std::ranges::sort(outside);
}

bool StepFilter::Ids::is_inside(std::optional<std::int64_t> id, bool otherwise) const {
  if (!id) return otherwise;
  return std::ranges::binary_search(inside, *id) ||
         (otherwise && !std::ranges::binary_search(outside, *id));
}

StepFilter::StepFilter(const WindowDigest& window, const TraceDigest& rank, StepRange range,
                       const ReadOptions& options)
    : range_(range) {
  const Nanos to_file = rank.base_time_ns.value_or(0) - window.base_ns.value_or(0);
  for (const TraceStep& step : rank.steps) {
    if (!range.contains(step.step)) continue;
    const Nanos start = step.start_ns + to_file;
    if (times_.empty() || start > times_.back().second) times_.emplace_back(start, start);
    times_.back().second = std::max(times_.back().second, start + step.duration_ns);
  }
  import_file(window.trace, *this, options);
  launches_.sort();
  ranges_.sort();
}

void StepFilter::on_span(const model::Span& span) {
  if (span.kind == model::Span::Kind::kRange) ranges_.add(span.id, is_in_steps(span.start_ns));
}

void StepFilter::on_runtime_call(const model::RuntimeCall& call) {
  launches_.add(call.correlation, is_in_steps(call.start_ns));
}

void StepFilter::on_launch(const model::LaunchMark& launch) {
  launches_.add(launch.correlation, is_in_steps(launch.time_ns));
}

bool StepFilter::keeps(const Anchor& anchor) const {
  const bool by_time = anchor.time_ns && is_in_steps(*anchor.time_ns);
  switch (anchor.kind) {
    case Anchor::Kind::kWholeTrace:
      return true;
    case Anchor::Kind::kStep:
      return anchor.id && range_.contains(*anchor.id);
    case Anchor::Kind::kLaunch:
      return launches_.is_inside(anchor.id, by_time);
    case Anchor::Kind::kRange:
      return ranges_.is_inside(anchor.id, by_time);
    case Anchor::Kind::kTime:
      break;
  }
  return by_time;
}

bool StepFilter::is_in_steps(Nanos time) const {
  const auto steps = std::ranges::upper_bound(times_, time, {}, &std::pair<Nanos, Nanos>::second);
  return steps != times_.end() && steps->first <= time;
}

}  // namespace stepscope
