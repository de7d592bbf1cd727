#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "capture/session/device_timeline.hpp"

namespace stepscope {

// A session's way to its accelerator: it looks for one, keeps its timeline, and gives it up at the
// first error. Without one, every call does nothing.
class DeviceClock {
 public:
  using Find = std::function<std::unique_ptr<DeviceEvents>()>;
  using Failed = std::function<void(std::string_view error)>;

  DeviceClock(Find find, DeviceTimeline::Sink sink, Failed failed)
      : find_(std::move(find)), sink_(std::move(sink)), failed_(std::move(failed)) {}

  bool is_running() const { return timeline_ != nullptr; }
  bool times_this_step() const { return timeline_ && timeline_->times_this_step(); }
  std::size_t steps_in_flight() const { return timeline_ ? timeline_->steps_in_flight() : 0; }

  void set_capturing(bool capturing);
  bool is_capturing() const { return capturing_ || (timeline_ && timeline_->is_capturing()); }

  // As the timeline's.
  void change_phase(NameId phase, Nanos now, bool waiting) noexcept;
  void recharge_as_eval(Nanos since) noexcept;
  void end_step(std::uint32_t ordinal, NameId phase, Nanos now) noexcept;
  void collect() noexcept;

  // Returns what the report should say of steps that were not timed in full.
  std::vector<std::string> close();

 private:
  template <typename Work>
  void use(Work&& work) noexcept;

  Find find_;
  DeviceTimeline::Sink sink_;
  Failed failed_;
  std::shared_ptr<DeviceTimeline> timeline_;
  bool busy_ = false;
  bool capturing_ = false;
};

}  // namespace stepscope
