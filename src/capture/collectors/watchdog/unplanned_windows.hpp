#pragma once

#include <deque>

#include "capture/windows/window_driver.hpp"
#include "capture/windows/window_sinks.hpp"
#include "format/capture_files.hpp"

namespace stepscope {

// Hands requests from the watchdog's thread to the training thread, and replies back.
class CaptureMailbox {
 public:
  void post(const format::CaptureRequest& request) {
    const std::lock_guard lock(mutex_);
    request_ = request;
    has_request_ = true;
  }
  void post(format::CaptureReply reply) {
    const std::lock_guard lock(mutex_);
    // An earlier request's window may be saved late.
    if (request_ && request_->id == reply.id) reply_ = std::move(reply);
  }

  bool has_request() const { return has_request_.load(std::memory_order_relaxed); }
  std::optional<format::CaptureRequest> take_request() {
    const std::lock_guard lock(mutex_);
    has_request_ = false;
    return request_;
  }
  std::optional<format::CaptureReply> take_reply() {
    const std::lock_guard lock(mutex_);
    return std::exchange(reply_, std::nullopt);
  }

 private:
  std::mutex mutex_;
  std::atomic<bool> has_request_ = false;
  std::optional<format::CaptureRequest> request_;
  std::optional<format::CaptureReply> reply_;
};

// The engines for a window that opens `by_itself`, or on request. Throws Error if there are none.
using UnplannedEngines =
    std::function<std::shared_ptr<EngineSource>(bool by_itself, std::int64_t max_events)>;

// Windows that no schedule has asked for: on request, and when slow steps recur. It is the training
// thread's.
class UnplannedWindows final : WindowDriver::Client {
 public:
  // The budget of those that open by themselves, for each attempt.
  static constexpr int kMostAutomatic = 3;
  static constexpr std::int64_t kMostAutomaticSteps = 20;
  static constexpr std::int64_t kMostAutomaticEvents = 1'000'000;
  static constexpr Nanos kLeastAutomaticInterval = 60 * kSecond;

  UnplannedWindows(Session& session, UnplannedEngines engines, CaptureMailbox& mailbox);

  // A recent step was slow, and nothing says why.
  void note_slow_step(std::uint32_t ordinal);

  // As a StepListener's.
  void on_next_step();
  void on_renumbered();

  void finish();

 private:
  WindowDriver::Position position() const { return {session_.steps_ended(), session_.step()}; }
  void accept(const format::CaptureRequest& request);
  void plan_automatic();
  void drive(Schedule schedule);
  void end_driver();
  void reply(format::CaptureReply::Kind kind, std::string detail = {});

  void pause(const std::function<void()>& work) override { session_.outside_steps(work); }
  void on_opened() override;
  void on_closed(std::shared_ptr<Window> window) override;
  void on_failure(const std::string& message) override;

  Session& session_;
  UnplannedEngines engines_;
  CaptureMailbox& mailbox_;
  std::optional<WindowSinks> sinks_;

  std::optional<WindowDriver> driver_;
  std::optional<format::CaptureRequest> request_;  // that it serves
  bool is_open_ = false;
  bool is_done_ = false;
  bool has_caught_ = false;

  int automatic_left_;
  Nanos next_automatic_ns_ = 0;
  std::deque<std::int64_t> slow_;  // the ordinals of the last few
  bool automatic_is_due_ = false;
};

}  // namespace stepscope
