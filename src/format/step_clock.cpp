#include "format/step_clock.hpp"

#include "format/slowness.hpp"

namespace stepscope::format {

void assign_clocks(Recording& recording) {
  Nanos device_ns = 0;  // of the last step that the device timed
  Nanos lead_ns = 0;    // of the host over the device, at the step's start
  std::vector<Step*> pending;
  for (Step& step : recording.steps) {
    if (std::ranges::count(recording.figures_of(step), Figure::Kind::kDevicePhase, &Figure::kind) >
        0) {
      pending.clear();  // The device has passed those, so their times will never come.
      step.clock = Clock::kDevice;
      device_ns = recording.time_of(step);
    } else if ((step.flags & kAwaitsDevice) != 0 && device_ns > 0) {
      // After steps of 24 ms, a host that is 210 ms ahead and takes 234 ms has only caught up.
      // One that takes 800 ms has had a slow step, whatever the device would have said.
      const bool is_slow = step.duration_ns - lead_ns >= suspicion_threshold(device_ns);
      if (!is_slow) pending.push_back(&step);
    }
    lead_ns = std::clamp<Nanos>(lead_ns + device_ns - step.duration_ns, 0, PhaseTime::kMaxNs);
  }
  for (Step* step : pending) step->clock = Clock::kPending;
}

}  // namespace stepscope::format
