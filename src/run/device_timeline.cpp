#include "run/device_timeline.hpp"

#include <algorithm>

#include "run/phase_stack.hpp"

namespace stepscope {

void DeviceTimeline::change_phase(NameId phase, Nanos now) {
  if (!whole_ || marks_.back().phase == phase) return;
  if (open_marks_ >= kMaxMarksPerStep) {
    whole_ = false;
    ++steps_over_limit_;
    return;
  }
  add_mark(phase, now);
}

void DeviceTimeline::recharge_as_eval(Nanos since) {
  // The last mark's stretch is still going, and stays what it is.
  for (std::size_t back = 2; back <= open_marks_; ++back) {
    Mark& mark = marks_[marks_.size() - back];
    if (mark.host_ns < since) return;
    if (std::ranges::count(PhaseStack::kProvisional, mark.phase) > 0) mark.phase = kEval;
  }
}

void DeviceTimeline::end_step(std::uint32_t ordinal, NameId phase, Nanos now) {
  if (capturing_) return;
  const bool room = marks_.size() < kMaxMarksInFlight;
  if (!room && whole_) ++steps_over_limit_;
  if (open_marks_ > 0) ended_.push_back({ordinal, open_marks_, whole_ && room});
  open_marks_ = 0;
  whole_ = room;
  if (room) add_mark(phase, now);
  collect();
}

void DeviceTimeline::add_mark(NameId phase, Nanos now) {
  auto slot = static_cast<DeviceEvents::Slot>(marks_.size());
  if (!free_slots_.empty()) {
    slot = free_slots_.back();
    free_slots_.pop_back();
  }
  events_->record(slot);
  marks_.push_back({slot, phase, now});
  ++open_marks_;
}

void DeviceTimeline::collect() {
  while (!capturing_ && !ended_.empty()) {
    const EndedStep step = ended_.front();
    for (; completed_ < step.marks + (step.whole ? 1 : 0); ++completed_) {
      if (!events_->has_completed(marks_[completed_].slot)) return;
    }
    if (step.whole) report(step);
    for (std::size_t i = 0; i < step.marks; ++i) {
      free_slots_.push_back(marks_.front().slot);
      marks_.pop_front();
    }
    completed_ -= step.marks;
    ended_.pop_front();
  }
}

void DeviceTimeline::report(const EndedStep& step) {
  phases_.clear();
  for (std::size_t i = 0; i < step.marks; ++i) {
    const format::Word phase = marks_[i].phase;
    if (phase == kPaused) continue;
    auto total = std::ranges::find(phases_, phase, &format::Value::name);
    if (total == phases_.end()) total = phases_.insert(total, {phase, 0});
    // Events on different streams can complete out of order.
    total->number += static_cast<double>(std::clamp<Nanos>(
        events_->elapsed(marks_[i].slot, marks_[i + 1].slot), 0, format::PhaseTime::kMaxNs));
  }
  sink_(step.ordinal, phases_);
}

}  // namespace stepscope
