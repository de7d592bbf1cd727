#include "capture/session/device_clock.hpp"

#include <fmt/format.h>

#include <bit>
#include <utility>

namespace stepscope {

// A call of the device may run Python or let go of the GIL. Meanwhile the garbage collector's phase
// must not come back in here, and another thread may close the session.
template <typename Work>
void DeviceClock::use(Work&& work) noexcept {
  if (!timeline_ || std::exchange(busy_, true)) return;
  const std::shared_ptr<DeviceTimeline> kept = timeline_;
  try {
    work(*kept);
  } catch (const std::exception& error) {
    timeline_.reset();
    find_ = nullptr;
    failed_(error.what());
  }
  busy_ = false;
}

void DeviceClock::set_capturing(bool capturing) {
  capturing_ = capturing;
  if (timeline_) timeline_->set_capturing(capturing);
}

void DeviceClock::change_phase(NameId phase, Nanos now, bool waiting) noexcept {
  use([&](DeviceTimeline& timeline) { timeline.change_phase(phase, now, waiting); });
}

void DeviceClock::recharge_as_eval(Nanos since) noexcept {
  use([&](DeviceTimeline& timeline) { timeline.recharge_as_eval(since); });
}

void DeviceClock::end_step(std::uint32_t ordinal, NameId phase, Nanos now) noexcept {
  constexpr std::uint32_t kSearchPeriod = 1024;
  if (!timeline_) {
    const bool due = std::has_single_bit(ordinal + 1) || ordinal % kSearchPeriod == 0;
    if (!due || !find_ || capturing_) return;
    try {
      auto events = find_();
      if (!events) return;
      timeline_ = std::make_shared<DeviceTimeline>(std::move(events), sink_);
      now = monotonic_ns();
    } catch (const std::exception& error) {
      find_ = nullptr;
      return failed_(error.what());
    }
  }
  use([&](DeviceTimeline& timeline) { timeline.end_step(ordinal, phase, now); });
}

void DeviceClock::collect() noexcept {
  use([](DeviceTimeline& timeline) { timeline.collect(); });
}

std::vector<std::string> DeviceClock::close() {
  find_ = nullptr;
  std::vector<std::string> notes;
  const auto timeline = std::exchange(timeline_, nullptr);
  if (!timeline) return notes;
  if (const auto steps = timeline->steps_cut_short(); steps > 0) {
    notes.push_back(fmt::format(
        "{} steps changed phase more than {} times; on the device, the rest of each is `other`",
        steps, DeviceTimeline::kMaxMarksPerStep));
  }
  if (const auto steps = timeline->steps_without_room(); steps > 0) {
    notes.push_back(
        fmt::format("{} steps have no device times: the device was too far behind", steps));
  }
  return notes;
}

}  // namespace stepscope
