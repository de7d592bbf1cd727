// Collects the calls that the bridge reports, from all threads, without a lock on the usual path.
#pragma once

#include <atomic>
#include <deque>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "bridge/bridge.h"
#include "capture/record/background_thread.hpp"
#include "capture/windows/op_chunk.hpp"

namespace stepscope {

// One thread's share of a window, as it was when the window closed.
struct ThreadOps {
  std::int64_t tid;
  std::string name;
  std::vector<std::string> texts;  // names, and inputs as the bridge gave them; the first is empty
  std::vector<std::span<OpRecord>> records;
};

// The calls of one window. At most one log is collecting at a time.
class OpLog : public std::enable_shared_from_this<OpLog> {
 public:
  static const StepscopeCore kCore;

  explicit OpLog(std::shared_ptr<OpBudget> budget) : budget_(std::move(budget)) {}
  OpLog(const OpLog&) = delete;
  OpLog& operator=(const OpLog&) = delete;
  ~OpLog() { budget_->give_back(granted_); }

  // Returns false if another log is collecting.
  bool start();

  // Threads that are in the middle of a call may finish their record, but it is left out.
  void stop();

  static Ticks now() noexcept;
  static TickScale::Reading read_clocks();

  // Makes sure that the calling thread has a share, and returns its place among threads().
  std::size_t join();

  std::uint64_t dropped() const { return dropped_.load(std::memory_order_relaxed); }

  // After stop(). The records live as long as the log.
  std::vector<ThreadOps> threads() const;

  // The same at any time, and on any thread.
  std::vector<ThreadOps> threads_so_far() const;

 private:
  friend class ThreadWriter;

  struct Share {
    std::int64_t tid = 0;
    std::string name;
    std::deque<std::string> texts = {""};
    std::vector<std::shared_ptr<OpChunk>> chunks;
    std::vector<std::span<OpRecord>> at_stop;
  };

  std::size_t take(std::size_t records);
  std::shared_ptr<OpChunk> supply(std::size_t capacity);
  void make_spare();

  std::shared_ptr<OpBudget> budget_;
  std::uint64_t serial_ = 0;
  std::atomic<std::uint64_t> dropped_ = 0;
  mutable std::mutex mutex_;  // guards all below
  std::deque<Share> shares_;
  std::size_t granted_ = 0;
  bool collects_ = false;
  // Clearing a large chunk's pages would cost as much as all else, so the next is made ahead.
  std::shared_ptr<OpChunk> spare_;
  BackgroundThread supplier_{std::chrono::hours(1), [this] { make_spare(); }};
};

}  // namespace stepscope
