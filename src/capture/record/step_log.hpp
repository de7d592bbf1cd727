#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "capture/record/mapped_file.hpp"
#include "format/layout.hpp"
#include "format/records.hpp"

namespace stepscope {

// The append-only log of an attempt, in segments of a fixed size.
//
// One thread appends and never touches the disk; another calls maintain(), which has the next
// segment ready long before it is needed. While there is no room (before open(), or when the
// disk is slow or full) records wait in a bounded backlog, in order.
class StepLog {
 public:
  static constexpr std::size_t kSegmentBytes = format::kSegmentBytes;
  static constexpr std::size_t kBacklogBytes = 8 << 20;

  // `ask_for_maintenance` is called, on the appending thread, when a new segment is wanted.
  explicit StepLog(std::function<void()> ask_for_maintenance);
  ~StepLog();

  // Creates the first segment.
  void open(const fs::path& attempt_dir, Storage storage);

  void append(format::Kind kind, std::span<const format::Word> payload);

  // Records that are in no segment, for now or for good.
  std::uint64_t unwritten() const { return dropped_ + waiting_; }

  // Prepares the next segment, releases full ones, and copies mirrored ones to their files.
  void maintain();

  // Writes all that is left and trims the last segment. Nobody may be in maintain().
  void close();

 private:
  struct Segment;

  bool place(format::RecordHeader header, std::span<const format::Word> payload);
  bool take_spare();
  void drain_backlog();
  void prepare_spare();
  void mirror_and_release();

  std::function<void()> ask_for_maintenance_;
  fs::path dir_;
  Storage storage_ = Storage::kDirect;

  // The appending thread's.
  Segment* current_ = nullptr;
  std::size_t used_ = kSegmentBytes;
  std::vector<format::Word> backlog_;
  std::uint64_t waiting_ = 0;
  std::uint64_t dropped_ = 0;

  // The maintaining thread's.
  int next_segment_ = 0;

  std::atomic<bool> spare_wanted_ = false;
  std::mutex mutex_;  // Guards the two below, and is never held during a system call.
  std::unique_ptr<Segment> spare_;
  std::deque<std::unique_ptr<Segment>> in_use_;  // The last one is current_.
};

}  // namespace stepscope
