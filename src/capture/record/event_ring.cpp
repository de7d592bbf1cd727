#include "capture/record/event_ring.hpp"

#include <algorithm>
#include <cstring>
#include <vector>

#include "format/layout.hpp"
#include "stepscope/error.hpp"

namespace stepscope {
namespace {

using format::kRingCapacity;
using format::Span;
using format::StatusPage;

constexpr std::size_t bytes_for(std::uint64_t spans) {
  return sizeof(StatusPage) + std::min<std::size_t>(spans, kRingCapacity) * sizeof(Span);
}

template <std::size_t Size>
void set_text(std::array<char, Size>& field, std::string_view text) {
  field.at(text.copy(field.data(), Size - 1)) = '\0';
}

}  // namespace

EventRing::EventRing() {
  adopt(std::make_unique<MappedFile>(bytes_for(kRingCapacity)));
  page_->header = {format::kEventsMagic, format::kVersion, 0, 0};
  page_->flags = format::kHasPulse;
}

void EventRing::open(const fs::path& attempt_dir, Storage storage) {
  auto file = std::make_unique<MappedFile>(attempt_dir / format::kEventsFile,
                                           bytes_for(kRingCapacity), storage);
  std::memcpy(file->data(), map_->data(), bytes_for(written_));
  adopt(std::move(file));
}

void EventRing::adopt(std::unique_ptr<MappedFile> map) {
  map_ = std::move(map);
  page_ = reinterpret_cast<StatusPage*>(map_->data());
  spans_ = reinterpret_cast<Span*>(map_->data() + sizeof(StatusPage));
}

std::vector<Span> EventRing::spans_since(Nanos start_ns) const {
  std::vector<Span> spans;
  for (std::uint64_t back = 1; back <= std::min(written_, kRingCapacity); ++back) {
    const Span& span = spans_[(written_ - back) % kRingCapacity];
    if (span.start_ns + span.time.ns() < start_ns) break;
    if (span.start_ns >= start_ns) spans.push_back(span);
  }
  return spans;
}

format::Pulse EventRing::pulse() const noexcept {
  format::Pulse& pulse = page_->pulse;
  return {load_shared(pulse.beat_ns), load_shared(pulse.moved_ns), load_shared(pulse.step_start_ns),
          load_shared(pulse.pace_ns)};
}

void EventRing::set_outcome(format::Outcome outcome, std::string_view kind,
                            std::string_view message) {
  const std::lock_guard lock(text_mutex_);
  set_text(page_->failure_kind, kind);
  set_text(page_->failure_message, message);
  store_shared(page_->outcome, outcome);
}

void EventRing::set_trouble(std::string_view text) {
  const std::lock_guard lock(text_mutex_);
  set_text(page_->trouble, text);
}

void EventRing::maintain() {
  store_shared(page_->heartbeat_wall_ns, wall_ns());
  write_heartbeat(monotonic_ns());
  if (map_->mirrored()) mirror();
  if (map_->file().is_deleted()) throw Error(map_->file().path().string() + " has been deleted");
}

StatusPage EventRing::snapshot() {
  const std::lock_guard lock(text_mutex_);
  return {
      .header = {format::kEventsMagic, format::kVersion, 0, load_shared(page_->header.committed)},
      .step = load_shared(page_->step),
      .heartbeat_wall_ns = page_->heartbeat_wall_ns,
      .lost_records = load_shared(page_->lost_records),
      .outcome = page_->outcome,
      .phase = load_shared(page_->phase),
      .flags = flags(),
      .failure_kind = page_->failure_kind,
      .failure_message = page_->failure_message,
      .trouble = page_->trouble,
      .pulse = pulse()};
}

void EventRing::mirror() {
  const StatusPage page = snapshot();
  const std::uint64_t end = page.header.committed;
  // The page goes last, but also when the spans find no room: it says what went wrong.
  const auto write_page = [&](std::uint64_t committed) {
    StatusPage copy = page;
    copy.header.committed = committed;
    map_->file().write_at(0, &copy, sizeof copy);
  };
  try {
    std::vector<Span> copy;
    for (std::uint64_t n = std::max(mirrored_, end - std::min(end, kRingCapacity)); n < end;) {
      const std::size_t first = n % kRingCapacity;
      copy.resize(std::min(end - n, kRingCapacity - first));
      for (Span& span : copy) {
        Span& slot = spans_[n++ % kRingCapacity];
        span = {load_shared(slot.start_ns), {load_shared(slot.time.bits)}};
      }
      map_->file().write_at(bytes_for(first), copy.data(), copy.size() * sizeof(Span));
    }
  } catch (...) {
    write_page(mirrored_);
    throw;
  }
  write_page(mirrored_ = end);
  map_->publish();
}

void EventRing::trim() const { map_->shrink(bytes_for(written_)); }

}  // namespace stepscope
