#include "run/device_timeline.hpp"

#include <algorithm>

#include "run/phase_stack.hpp"

namespace stepscope {

void DeviceTimeline::change_phase(NameId phase, Nanos now, bool waiting) {
  if (!whole_ || (marks_.back().phase == phase && marks_.back().waiting == waiting)) return;
  if (open_marks_ >= kMaxMarksPerStep) {
    whole_ = false;
    ++steps_over_limit_;
    return;
  }
  add_mark(phase, now, waiting);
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
  if (room) add_mark(phase, now, false);
  collect();
}

void DeviceTimeline::add_mark(NameId phase, Nanos now, bool waiting) {
  auto slot = static_cast<DeviceEvents::Slot>(marks_.size());
  if (!free_slots_.empty()) {
    slot = free_slots_.back();
    free_slots_.pop_back();
  }
  events_->record(slot);
  marks_.push_back({slot, phase, waiting, now});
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
  waits_.clear();
  for (std::size_t i = 0; i < step.marks; ++i) {
    const Mark& mark = marks_[i];
    if (mark.phase == kPaused) continue;
    // Events on different streams can complete out of order.
    const Nanos ns = std::clamp<Nanos>(events_->elapsed(mark.slot, marks_[i + 1].slot), 0,
                                       format::PhaseTime::kMaxNs);
    add_value(phases_, mark.phase, ns);
    if (mark.waiting) add_value(waits_, mark.phase, ns);
  }
  sink_(step.ordinal, phases_, waits_);
}

}  // namespace stepscope
