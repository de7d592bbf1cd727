#pragma once

#include <memory>
#include <mutex>
#include <string_view>
#include <vector>

#include "capture/record/mapped_file.hpp"
#include "capture/record/shared_field.hpp"
#include "format/records.hpp"

namespace stepscope {

// The events file: what the process is doing now, and the phases that it closed most recently.
// It lives in plain memory until open(), so writing to it needs no check.
class EventRing {
 public:
  EventRing();

  // Moves into a new file, with all that was recorded so far.
  void open(const fs::path& attempt_dir, Storage storage);

  // For the training thread.
  void push(Nanos start_ns, format::PhaseTime time) noexcept {
    format::Span& slot = spans_[written_ % format::kRingCapacity];
    store_shared(slot.start_ns, start_ns);
    store_shared(slot.time.bits, time.bits);
    store_shared(page_->header.committed, ++written_);
  }
  void set_phase(NameId phase) noexcept { store_shared(page_->phase, phase); }
  void set_moved(Nanos now) noexcept { store_shared(page_->pulse.moved_ns, now); }
  void set_step_start(Nanos now) noexcept {
    store_shared(page_->pulse.step_start_ns, now);
    set_moved(now);
  }
  void set_pace(Nanos ns) noexcept { store_shared(page_->pulse.pace_ns, ns); }
  void set_flag(format::StatusFlag flag, bool on) noexcept {
    const std::uint16_t flags = this->flags();
    store_shared(page_->flags, static_cast<std::uint16_t>(on ? flags | flag : flags & ~flag));
  }
  void set_step(std::int64_t step) noexcept { store_shared(page_->step, step); }
  void set_lost_records(std::uint64_t count) noexcept { store_shared(page_->lost_records, count); }

  // The spans that it still holds of those that began at this time or later.
  std::vector<format::Span> spans_since(Nanos start_ns) const;

  // For any thread.
  std::int64_t step() const noexcept { return load_shared(page_->step); }
  NameId phase() const noexcept { return load_shared(page_->phase); }
  std::uint16_t flags() const noexcept { return load_shared(page_->flags); }
  format::Pulse pulse() const noexcept;
  bool is_mirrored() const { return map_->mirrored(); }
  void write_heartbeat(Nanos now) noexcept { store_shared(page_->pulse.beat_ns, now); }
  void set_outcome(format::Outcome outcome, std::string_view kind, std::string_view message);
  void set_trouble(std::string_view text);

  // Beats the heart, and copies a mirrored ring to its file. For one thread at a time.
  void maintain();

  // Gives back the slots that were never used. Nothing may be pushed afterwards.
  void trim() const;

 private:
  void adopt(std::unique_ptr<MappedFile> map);
  void mirror();
  format::StatusPage snapshot();

  std::unique_ptr<MappedFile> map_;
  format::StatusPage* page_ = nullptr;
  format::Span* spans_ = nullptr;
  std::uint64_t written_ = 0;
  std::uint64_t mirrored_ = 0;
  std::mutex text_mutex_;
};

}  // namespace stepscope
