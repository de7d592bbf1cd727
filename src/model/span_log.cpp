#include "model/span_log.hpp"

#include <algorithm>

namespace stepscope::model {
namespace {

constexpr std::size_t kMaxSpanBytes = 6 * 10;

// Operators have neither a correlation nor a detail. Two bits below the track say which follow.
constexpr std::uint64_t kHasNewCorrelation = 1;
constexpr std::uint64_t kHasDetail = 2;

void put_varint(std::uint8_t*& out, std::uint64_t value) {
  for (; value >= 0x80; value >>= 7U) *out++ = static_cast<std::uint8_t>(value | 0x80U);
  *out++ = static_cast<std::uint8_t>(value);
}

inline std::uint64_t get_varint(const std::uint8_t*& in) {
  std::uint64_t value = *in++;
  if (value < 0x80) return value;
  value &= 0x7FU;
  for (unsigned shift = 7;; shift += 7) {
    const std::uint64_t byte = *in++;
    value |= (byte & 0x7FU) << shift;
    if (byte < 0x80) return value;
  }
}

// Small differences of either sign become small numbers.
std::uint64_t zigzag(std::uint64_t value) { return (value << 1U) ^ (0 - (value >> 63U)); }
std::uint64_t unzigzag(std::uint64_t value) { return (value >> 1U) ^ (0 - (value & 1U)); }

constexpr auto kSpanOrder = [](const LoggedSpan& a, const LoggedSpan& b) {
  return a.start != b.start ? a.start < b.start : a.end > b.end;
};

}  // namespace

[[gnu::noinline]] void SpanLog::seal() {
  if (open_.empty()) return;
  if (!std::ranges::is_sorted(open_, kSpanOrder)) std::ranges::stable_sort(open_, kSpanOrder);
  scratch_.resize(open_.size() * kMaxSpanBytes);
  std::uint8_t* out = scratch_.data();
  LoggedSpan before;
  for (const LoggedSpan& span : open_) {
    put_varint(out, static_cast<std::uint64_t>(span.start - before.start));
    put_varint(out, static_cast<std::uint64_t>(span.duration()));
    put_varint(out, span.name);
    put_varint(out, std::uint64_t{span.track} << 2U |
                        (span.correlation != before.correlation ? kHasNewCorrelation : 0) |
                        (span.detail != 0 ? kHasDetail : 0));
    if (span.correlation != before.correlation)
      put_varint(out, zigzag(span.correlation - before.correlation));
    if (span.detail != 0) put_varint(out, span.detail);
    before = span;
  }
  runs_.emplace_back(scratch_.data(), out);
  open_.clear();
}

void SpanLog::Cursor::Run::decode() {
  const std::uint8_t* in = next;
  span.start += static_cast<Nanos>(get_varint(in));
  span.end = span.start + static_cast<Nanos>(get_varint(in));
  span.name = static_cast<std::uint32_t>(get_varint(in));
  const std::uint64_t track = get_varint(in);
  span.track = static_cast<std::uint32_t>(track >> 2U);
  if ((track & kHasNewCorrelation) != 0) span.correlation += unzigzag(get_varint(in));
  span.detail = (track & kHasDetail) != 0 ? get_varint(in) : 0;
  next = in;
}

SpanLog::Cursor::Cursor(const SpanLog& log) {
  runs_.reserve(log.runs_.size());
  for (const auto& bytes : log.runs_) {
    heap_.push_back(&runs_.emplace_back(Run{bytes.data(), bytes.data() + bytes.size()}));
    heap_.back()->decode();
  }
  std::ranges::make_heap(heap_, comes_later);
}

// Runs lie in `runs_` in the order in which they came.
bool SpanLog::Cursor::comes_later(const Run* a, const Run* b) {
  if (a->span.start != b->span.start) return a->span.start > b->span.start;
  return a->span.end != b->span.end ? a->span.end < b->span.end : a > b;
}

[[gnu::flatten]] void SpanLog::Cursor::advance() {
  Run* const run = heap_.front();
  if (run->next == run->end) {
    std::ranges::pop_heap(heap_, comes_later);
    heap_.pop_back();
    return;
  }
  run->decode();
  // Few runs overlap in time, so this one seldom sinks, where pop_heap would go to the bottom.
  for (std::size_t at = 0, child = 1; child < heap_.size(); at = child, child = 2 * at + 1) {
    if (child + 1 < heap_.size() && comes_later(heap_[child], heap_[child + 1])) ++child;
    if (!comes_later(run, heap_[child])) break;
    std::swap(heap_[at], heap_[child]);
  }
}

}  // namespace stepscope::model
