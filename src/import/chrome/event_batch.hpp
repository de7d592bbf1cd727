#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "import/chrome/trace_reader.hpp"

namespace stepscope {

// Some of a trace's text, and the events in it if it is a row of them.
class EventBatch {
 public:
  EventBatch();
  EventBatch(const EventBatch&) = delete;
  EventBatch& operator=(const EventBatch&) = delete;
  ~EventBatch();

  // Sets the length of the text, keeping its beginning, and returns where to write it.
  char* resize(std::size_t size);
  std::string_view text() const { return {buffer_.data(), size_}; }

  // Succeeds only if the text is objects in strict JSON, each followed by a comma. So if it began
  // between two events of a trace, success proves that it also ends between two.
  bool parse();

  // After parse() has succeeded, and until the text changes.
  std::span<const TraceEvent> events() const { return {events_.data(), count_}; }

 private:
  class Parser;

  std::unique_ptr<Parser> parser_;
  std::vector<char> buffer_;  // the text, and padding
  std::size_t size_ = 0;
  std::vector<TraceEvent> events_;  // It never shrinks; the first `count_` are in use.
  std::size_t count_ = 0;
};

}  // namespace stepscope
