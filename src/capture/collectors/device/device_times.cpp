#include "capture/collectors/device/device_times.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <thread>

namespace stepscope {

// A job may start its device late, so the search is repeated: after 1, 2, 4, ... steps, and every
// 1024 steps.
void DeviceTimes::on_step_ending(Nanos /*now*/) {
  constexpr std::uint32_t kSearchPeriod = 1024;
  const std::uint32_t ordinal = session_.steps_ended();
  const bool due = std::has_single_bit(ordinal + 1) || ordinal % kSearchPeriod == 0;
  if (!searching_ || !due || session_.device().is_capturing()) return;
  try {
    auto events = find_device_();
    // The search runs Python, and another thread may have closed the session meanwhile.
    if (!events || !std::exchange(searching_, false)) return;
    session_.device().start(std::move(events));
  } catch (const std::exception& error) {
    searching_ = false;
    session_.device().fail(error.what());
  }
}

void DeviceTimes::on_step_timed(const DeviceStep& step) {
  session_.recorder().write_values(format::Kind::kDevicePhases, step.ordinal, step.phases);
  session_.recorder().write_values(format::Kind::kDeviceWaits, step.ordinal, step.waits);
}

void DeviceTimes::on_closing(const Ending& ending) {
  searching_ = false;
  const bool waits =
      !session_.has_failed() && (ending.exiting || session_.observers().awaits_device());
  session_.device().collect();
  if (waits) wait_for_queued_steps();
  if (const auto timeline = session_.device().stop()) record_untimed_steps(*timeline);
}

// Waits for as long as the device finishes a step every 2 s, and for at most 30 s.
void DeviceTimes::wait_for_queued_steps() {
  constexpr Nanos kStepTimeout = 2 * kSecond;
  const Nanos latest = monotonic_ns() + 15 * kStepTimeout;
  std::size_t in_flight = SIZE_MAX;
  Nanos deadline = 0;
  for (DeviceClock& device = session_.device(); device.steps_in_flight() > 0; device.collect()) {
    const Nanos now = monotonic_ns();
    if (std::exchange(in_flight, device.steps_in_flight()) > device.steps_in_flight())
      deadline = std::min(now + kStepTimeout, latest);
    if (now > deadline || device.is_capturing()) break;
    session_.wait([] { std::this_thread::sleep_for(std::chrono::milliseconds(1)); });
  }
}

void DeviceTimes::record_untimed_steps(const DeviceTimeline& timeline) {
  if (const auto steps = timeline.steps_cut_short(); steps > 0) {
    session_.recorder().write_note(fmt::format(
        "{} steps changed phase more than {} times; on the device, the rest of each is `other`",
        steps, DeviceTimeline::kMaxMarksPerStep));
  }
  if (const auto steps = timeline.steps_without_room(); steps > 0) {
    session_.recorder().write_note(
        fmt::format("{} steps have no device times: the device was too far behind", steps));
  }
}

}  // namespace stepscope
