#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <span>

#include "capture/windows/tick_clock.hpp"

namespace stepscope {

// One call of an operator. It is filled in at the call's start, so a thread's are in that order.
struct OpRecord {
  void* context;  // torch's, while it is not null; the bridge knows a record by this address
  Ticks start;
  Ticks end;           // 0 until it has ended
  std::uint32_t name;  // in its thread's texts
  std::uint32_t inputs;
  std::int32_t sequence;
  std::uint16_t thread;
  std::uint8_t flags;
};
static_assert(sizeof(OpRecord) == 40, "docs/profiling.md states this size");

// The records that may be in memory: so many in a window, and twice that together with the windows
// that wait to be written.
class OpBudget {
 public:
  explicit OpBudget(std::int64_t per_window)
      : per_window_(std::min(per_window, INT64_MAX / 2)), left_(2 * per_window_) {}

  std::size_t per_window() const { return static_cast<std::size_t>(per_window_); }

  // Grants as many as there are, up to `wanted`.
  std::size_t take(std::size_t wanted) noexcept {
    std::int64_t left = left_.load(std::memory_order_relaxed);
    while (left > 0) {
      const std::int64_t granted = std::min(left, static_cast<std::int64_t>(wanted));
      if (left_.compare_exchange_weak(left, left - granted))
        return static_cast<std::size_t>(granted);
    }
    return 0;
  }

  void give_back(std::size_t records) noexcept { left_ += static_cast<std::int64_t>(records); }

 private:
  std::int64_t per_window_;
  std::atomic<std::int64_t> left_;
};

// Records of one thread, which alone appends.
//
// A range may end long after its window has been written, and then stores into its record. So a
// chunk is freed only once torch has let go of every record in it.
class OpChunk {
 public:
  static constexpr std::size_t kSmall = 1024;
  static constexpr std::size_t kLarge = (2U << 20U) / sizeof(OpRecord);  // one huge page

  // Null if there is no memory.
  static std::shared_ptr<OpChunk> make(std::size_t capacity);

  OpChunk(const OpChunk&) = delete;
  OpChunk& operator=(const OpChunk&) = delete;
  ~OpChunk();

  OpRecord* begin() const { return records_; }
  std::size_t capacity() const { return capacity_; }

  // Publishes the records before `end`.
  void commit(const OpRecord* end) noexcept {
    used_.store(static_cast<std::size_t>(end - records_), std::memory_order_release);
  }
  std::span<OpRecord> committed() const {
    return {records_, used_.load(std::memory_order_acquire)};
  }

 private:
  OpChunk(void* mapping, std::size_t bytes, OpRecord* records, std::size_t capacity)
      : mapping_(mapping), bytes_(bytes), records_(records), capacity_(capacity) {}

  static void retire(OpChunk* chunk);
  bool is_in_use() const;

  void* mapping_;
  std::size_t bytes_;
  OpRecord* records_;
  std::size_t capacity_;
  std::atomic<std::size_t> used_ = 0;
};

}  // namespace stepscope
