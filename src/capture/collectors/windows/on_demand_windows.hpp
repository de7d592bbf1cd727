#pragma once

#include <deque>
#include <optional>
#include <string>

#include "capture/collectors/frontend.hpp"
#include "capture/collectors/windows/capture_mailbox.hpp"
#include "capture/windows/window_driver.hpp"
#include "capture/windows/window_writer.hpp"
#include "format/capture_files.hpp"

namespace stepscope {

// Records the windows that no schedule has asked for: those that `stepscope capture` requests, and
// automatic ones when slow steps recur.
class OnDemandWindows final : public Collector, private WindowDriver::Client {
 public:
  // The budget of automatic windows, for each attempt.
  static constexpr int kMostAutomatic = 3;
  static constexpr std::int64_t kMostAutomaticSteps = 20;
  static constexpr std::int64_t kMostAutomaticEvents = 1'000'000;
  static constexpr Nanos kLeastAutomaticInterval = 60 * kSecond;

  OnDemandWindows(Session& session, const Frontend& frontend);

  // A recent step was slow, and its phases do not say why.
  void note_slow_step(std::uint32_t ordinal);

  void on_next_step() override;
  void on_renumbered() override;
  void on_tick(Nanos now, bool last) override;
  void on_close() override;

 private:
  WindowDriver::Position position() const { return {session_.steps_ended(), session_.step()}; }
  void accept(const format::CaptureRequest& request);
  void plan_automatic();
  void drive(Schedule schedule);
  void end_driver();
  void reply(format::CaptureReply::Kind kind, std::string detail = {});

  void pause(const std::function<void()>& work) override { session_.outside_steps(work); }
  void on_window_opened() override;
  void on_window_closed(std::shared_ptr<Window> window) override;
  void on_failure(const std::string& message) override;

  Session& session_;
  decltype(Frontend::on_demand_engines) engines_;
  CaptureMailbox mailbox_;
  std::optional<WindowWriter> writer_;

  std::optional<WindowDriver> driver_;
  std::optional<format::CaptureRequest> request_;  // that the driver serves
  bool is_open_ = false;
  bool is_done_ = false;
  bool has_caught_ = false;  // A slow step came while the window was open.

  int automatic_left_;
  Nanos next_automatic_ns_ = 0;
  std::deque<std::int64_t> slow_;  // the ordinals of the last few
  bool automatic_is_due_ = false;

  // Only on_tick() uses these.
  Nanos next_poll_ns_ = 0;
  std::optional<std::int64_t> last_request_id_;
};

}  // namespace stepscope
