#include "capture/sinks/tensorboard/tensorboard_sink.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "capture/sinks/tensorboard/event_records.hpp"

namespace stepscope {

std::string timing_tag(std::string_view name) { return fmt::format("timing/{}_ms", name); }

void TensorBoardSink::write(const SinkRecord& record) {
  if (record.kind == SinkRecord::Kind::kRestart) {
    last_displayed_.clear();
    return append_restart(unflushed_, record.wall_ns, record.step);
  }
  scalars_.clear();
  record.kind == SinkRecord::Kind::kStep ? add_step(record) : add_display(record);
  if (!scalars_.empty()) append_scalars(unflushed_, record.wall_ns, record.step, scalars_);
}

void TensorBoardSink::flush() {
  if (unflushed_.empty()) return;
  file_.append(unflushed_);
  unflushed_.clear();
}

void TensorBoardSink::add_step(const SinkRecord& step) {
  for (const Scalar& metric : step.metrics) {
    metric_tags_.insert(metric.first);
    scalars_.push_back(metric);
  }
  add_timing("step", static_cast<double>(step.duration_ns));
  // A phase of the user's that is called "step" must not double the step's own curve.
  for (const auto& [name, ns] : step.phases_ns)
    add_timing(name == "step" ? "step_phase" : name, ns);
}

void TensorBoardSink::add_display(const SinkRecord& display) {
  for (const auto& [tag, number] : display.metrics) {
    const auto is_timing = [tag = tag](const auto& known) { return known.second == tag; };
    if (tag.starts_with("train/") || tag == "learning_rate" || metric_tags_.contains(tag) ||
        std::ranges::any_of(timing_tags_, is_timing)) {
      continue;
    }
    const auto [last, added] = last_displayed_.try_emplace(tag, display.step);
    if (added || std::exchange(last->second, display.step) != display.step)
      scalars_.emplace_back(tag, number);
  }
}

void TensorBoardSink::add_timing(std::string_view name, double ns) {
  const auto [found, added] = timing_tags_.try_emplace(name);
  if (added) found->second = timing_tag(name);
  if (!metric_tags_.contains(found->second)) scalars_.emplace_back(found->second, ns / 1e6);
}

}  // namespace stepscope
