#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "format/records.hpp"

namespace stepscope {

// Timing events on an accelerator's current stream. Nothing here may wait for the device.
class DeviceEvents {
 public:
  // Slots count up from 0 and are reused.
  using Slot = std::uint32_t;

  virtual ~DeviceEvents() = default;
  virtual void record(Slot slot) = 0;
  virtual bool has_completed(Slot slot) = 0;
  virtual Nanos elapsed(Slot from, Slot to) = 0;  // Both have completed.
};

inline void add_value(std::vector<format::Value>& totals, NameId name, Nanos ns) {
  auto total = std::ranges::find(totals, format::Word{name}, &format::Value::name);
  if (total == totals.end()) total = totals.insert(total, {name, 0});
  total->number += static_cast<double>(ns);
}

// How long the device took over each phase: an event is queued at every change of phase, and
// read once the device has passed it. The time between two events includes the device's waiting,
// so `data` here is how long it was starved. Whatever DeviceEvents throws passes through.
class DeviceTimeline {
 public:
  // Beyond these, a step goes without device times.
  static constexpr std::size_t kMaxMarksPerStep = 2048;
  static constexpr std::size_t kMaxMarksInFlight = 16384;

  // The waits are parts of the phases.
  using Sink = std::function<void(std::uint32_t ordinal, std::span<const format::Value> phases,
                                  std::span<const format::Value> waits)>;

  // Timing begins with the step after the next end_step().
  DeviceTimeline(std::unique_ptr<DeviceEvents> events, Sink sink)
      : events_(std::move(events)), sink_(std::move(sink)) {}

  void change_phase(NameId phase, Nanos now, bool waiting = false);
  void recharge_as_eval(Nanos since);
  void end_step(std::uint32_t ordinal, NameId phase, Nanos now);

  // Hands the steps that the device has finished to the sink.
  void collect();

  // The device is not touched while a graph is being captured.
  void set_capturing(bool capturing) {
    capturing_ = capturing;
    whole_ = false;
  }

  std::uint64_t steps_over_limit() const { return steps_over_limit_; }

 private:
  struct Mark {
    DeviceEvents::Slot slot;
    NameId phase;  // from here to the next mark
    bool waiting;  // for other ranks
    Nanos host_ns;
  };
  struct EndedStep {
    std::uint32_t ordinal;
    std::size_t marks;  // The next mark after these is its end.
    bool whole;
  };

  void add_mark(NameId phase, Nanos now, bool waiting);
  void report(const EndedStep& step);

  std::unique_ptr<DeviceEvents> events_;
  Sink sink_;
  std::deque<Mark> marks_;
  std::deque<EndedStep> ended_;
  std::size_t open_marks_ = 0;  // the last of marks_, of the step in progress
  std::size_t completed_ = 0;   // the first of marks_, known to be done
  bool whole_ = false;          // whether the step in progress has had all its marks
  bool capturing_ = false;
  std::uint64_t steps_over_limit_ = 0;
  std::vector<DeviceEvents::Slot> free_slots_;
  std::vector<format::Value> phases_;
  std::vector<format::Value> waits_;
};

}  // namespace stepscope
