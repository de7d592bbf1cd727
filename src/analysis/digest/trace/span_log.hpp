#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "base/clock.hpp"

namespace stepscope {

// An event of a trace, with numbers in the place of its text. The log that holds it gives the
// other fields their meaning.
struct TraceSpan {
  Nanos start = 0;
  Nanos end = 0;
  std::uint32_t name = 0;
  std::uint32_t track = 0;
  std::uint64_t link = 0;
  std::uint64_t detail = 0;

  Nanos duration() const { return end - start; }
};

// Takes spans in any order and gives them back sorted: by start, the longer first, then as they
// came. They are kept in sorted runs of differences, 7 to 10 bytes a span, and merged on reading.
class SpanLog {
 public:
  class Cursor;

  void add(const TraceSpan& span) {
    open_.push_back(span);
    if (open_.size() == kRunSpans) seal();
  }

  // Call it before reading. Any number of cursors may then read at once.
  void seal();

 private:
  static constexpr std::size_t kRunSpans = 4096;

  std::vector<TraceSpan> open_;
  std::vector<std::uint8_t> scratch_;
  std::vector<std::vector<std::uint8_t>> runs_;
};

class SpanLog::Cursor {
 public:
  explicit Cursor(const SpanLog& log);

  bool done() const { return heap_.empty(); }
  const TraceSpan& span() const { return heap_.front()->span; }
  void advance();

  Cursor(const Cursor&) = delete;
  Cursor& operator=(const Cursor&) = delete;

 private:
  struct Run {
    const std::uint8_t* next;
    const std::uint8_t* end;
    TraceSpan span{};

    void decode();
  };

  static bool comes_later(const Run* a, const Run* b);

  std::vector<Run> runs_;
  std::vector<Run*> heap_;  // the unfinished runs, the earliest first
};

}  // namespace stepscope
