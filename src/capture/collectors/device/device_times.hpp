#pragma once

#include "capture/collectors/frontend.hpp"
#include "capture/session/session.hpp"

namespace stepscope {

// Finds the job's accelerator, starts the session's device clock on it, and records the steps that
// the clock times.
class DeviceTimes final : public Collector {
 public:
  DeviceTimes(Session& session, const Frontend& frontend)
      : session_(session), find_device_(frontend.find_device) {}

  void on_step_ending(Nanos now) override;
  void on_step_timed(const DeviceStep& step) override;
  void on_closing(const Ending& ending) override;

 private:
  void wait_for_queued_steps();
  void record_untimed_steps(const DeviceTimeline& timeline);

  Session& session_;
  decltype(Frontend::find_device) find_device_;
  bool searching_ = true;
};

}  // namespace stepscope
