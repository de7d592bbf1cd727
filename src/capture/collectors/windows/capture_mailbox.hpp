#pragma once

#include <atomic>
#include <mutex>
#include <optional>
#include <utility>

#include "capture/record/mapped_file.hpp"
#include "format/capture_files.hpp"

namespace stepscope {

// How long a running job may take to see a request of `stepscope capture`.
inline Nanos capture_poll_period(Storage storage) {
  // On a shared file system, the polls of a thousand ranks add up.
  return storage == Storage::kMirrored ? kSecond : kSecond / 10;
}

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

}  // namespace stepscope
