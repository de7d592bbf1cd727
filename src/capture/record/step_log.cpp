#include "capture/record/step_log.hpp"

#include <unistd.h>

#include <cstring>

#include "capture/record/shared_field.hpp"
#include "format/layout.hpp"

namespace stepscope {

using format::FileHeader;
using format::Kind;
using format::RecordHeader;
using format::Word;

struct StepLog::Segment {
  Segment(const fs::path& path, Storage storage) : map(path, kSegmentBytes, storage) {
    header() = {format::kStepLogMagic, format::kVersion, 0, sizeof(FileHeader)};
  }

  FileHeader& header() const { return *reinterpret_cast<FileHeader*>(map.data()); }

  // The records go first, so that the header never promises more than the file holds.
  void mirror() {
    const std::size_t committed = load_shared(header().committed);
    if (!map.mirrored() || committed == mirrored_bytes) return;
    map.mirror(mirrored_bytes, committed - mirrored_bytes);
    const FileHeader copy{format::kStepLogMagic, format::kVersion, 0, committed};
    map.file().write_at(0, &copy, sizeof copy);
    map.publish();
    mirrored_bytes = committed;
  }

  std::uint64_t unmirrored_records() const {
    std::uint64_t count = 0;
    for (std::size_t at = mirrored_bytes; map.mirrored() && at < header().committed; ++count) {
      at += sizeof(Word) * (1 + reinterpret_cast<const RecordHeader*>(map.data() + at)->words);
    }
    return count;
  }

  MappedFile map;
  std::size_t mirrored_bytes = sizeof(FileHeader);
};

StepLog::StepLog(std::function<void()> ask_for_maintenance)
    : ask_for_maintenance_(std::move(ask_for_maintenance)) {}

StepLog::~StepLog() = default;

void StepLog::open(const fs::path& attempt_dir, Storage storage) {
  dir_ = attempt_dir;
  storage_ = storage;
  prepare_spare();
  drain_backlog();
}

void StepLog::append(Kind kind, std::span<const Word> payload) {
  const RecordHeader header{kind, static_cast<std::uint16_t>(payload.size()),
                            format::checksum(kind, payload)};
  if (!backlog_.empty()) drain_backlog();
  if (backlog_.empty() && place(header, payload)) return;

  // Later records are unreadable without their names, and names are few.
  if (backlog_.size() * sizeof(Word) >= kBacklogBytes && kind != Kind::kName) {
    ++dropped_;
    return;
  }
  backlog_.push_back(std::bit_cast<Word>(header));
  backlog_.insert(backlog_.end(), payload.begin(), payload.end());
  ++waiting_;
}

bool StepLog::place(RecordHeader header, std::span<const Word> payload) {
  const std::size_t bytes = sizeof header + payload.size_bytes();
  if (used_ + bytes > kSegmentBytes && !take_spare()) return false;
  std::byte* at = current_->map.data() + used_;
  std::memcpy(at, &header, sizeof header);
  std::memcpy(at + sizeof header, payload.data(), payload.size_bytes());
  const bool past_half = used_ <= kSegmentBytes / 2 && used_ + bytes > kSegmentBytes / 2;
  used_ += bytes;
  store_shared(current_->header().committed, used_);
  if (past_half) {
    spare_wanted_ = true;
    ask_for_maintenance_();
  }
  return true;
}

bool StepLog::take_spare() {
  const std::lock_guard lock(mutex_);
  if (!spare_) return false;
  current_ = in_use_.emplace_back(std::move(spare_)).get();
  used_ = sizeof(FileHeader);
  return true;
}

void StepLog::drain_backlog() {
  std::size_t at = 0;
  while (at < backlog_.size()) {
    const auto header = std::bit_cast<RecordHeader>(backlog_[at]);
    if (!place(header, std::span(backlog_).subspan(at + 1, header.words))) break;
    at += 1 + header.words;
    --waiting_;
  }
  backlog_.erase(backlog_.begin(), backlog_.begin() + static_cast<std::ptrdiff_t>(at));
  if (backlog_.empty()) backlog_.shrink_to_fit();
}

void StepLog::maintain() {
  mirror_and_release();
  if (spare_wanted_) prepare_spare();
}

void StepLog::prepare_spare() {
  auto segment = std::make_unique<Segment>(
      format::numbered_path(dir_, format::kSegmentPrefix, next_segment_), storage_);
  ++next_segment_;
  const std::lock_guard lock(mutex_);
  spare_wanted_ = false;
  spare_ = std::move(segment);
}

void StepLog::mirror_and_release() {
  for (;;) {
    std::unique_lock lock(mutex_);
    if (in_use_.empty()) return;
    Segment& oldest = *in_use_.front();
    const bool full = in_use_.size() > 1;
    lock.unlock();
    oldest.mirror();
    if (!full) return;
    lock.lock();
    const std::unique_ptr<Segment> released = std::move(in_use_.front());
    in_use_.pop_front();
    lock.unlock();
  }
}

void StepLog::close() {
  try {
    for (drain_backlog(); !backlog_.empty(); drain_backlog()) {
      mirror_and_release();
      prepare_spare();
    }
    mirror_and_release();
  } catch (...) {
    for (const auto& segment : in_use_) dropped_ += segment->unmirrored_records();
    throw;
  }
  if (spare_) ::unlink(spare_->map.file().path().c_str());
  if (current_ != nullptr) current_->map.shrink(used_);
}

}  // namespace stepscope
