#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "import/chrome/event_batch.hpp"
#include "import/chrome/trace_reader.hpp"

namespace stepscope {

// Hands on each begin ("ph": "B") with its end as one complete event. An end closes the latest
// begin on its thread, or if it has a name, the latest of that name. A half that finds no other is
// handed on as it is.
class PairJoiner {
 public:
  explicit PairJoiner(const EventHandler& handle) : handle_(handle) {}

  void add(const TraceEvent& event) {
    if (event.type != 'B' && event.type != 'E') return handle_(event);
    add_half(event);
  }

  // Call it after the last event.
  void finish();

 private:
  struct Begin {
    std::string name;
    std::optional<Nanos> start_ns;
    std::string json;
    // Pairs inside it that start with it. They follow it, since of two events with the same times
    // the first is the parent.
    std::string inner{};
  };

  void add_half(const TraceEvent& event);
  void close(std::vector<Begin>& open, std::size_t index, const TraceEvent& end);
  void deliver(std::string_view events);

  const EventHandler& handle_;
  std::map<std::pair<std::string, std::string>, std::vector<Begin>> open_;  // by pid and tid
  std::size_t open_bytes_ = 0;
  EventBatch batch_;
};

}  // namespace stepscope
