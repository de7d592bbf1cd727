// A window's events in memory and in Unix time, for key_averages() and events().
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "base/clock.hpp"
#include "model/event_sink.hpp"
#include "model/source_info.hpp"

namespace stepscope {

struct Timeline {
  enum Flag : std::uint8_t {
    kUserRange = 1,
    kAsync = 2,     // It may overlap others on its thread, so it is nobody's parent or child.
    kOnDevice = 4,  // a kernel, a copy, or a user's range as the device saw it
    kBackwardFunction = 8,
  };

  struct Event {
    Nanos start_ns;
    Nanos end_ns;
    Nanos kernel_ns = 0;  // of the kernels and copies that it launched itself
    std::uint32_t name;   // in `texts`
    std::uint32_t shapes = 0;
    std::int32_t sequence = -1;
    std::uint8_t flags = 0;
    bool is_dispatch_mode = false;
  };

  struct Track {
    std::int64_t thread;
    std::vector<Event> events;  // by start; of two that start together, the longer first
  };

  struct Allocation {
    Nanos time_ns;
    std::int64_t host_bytes;  // negative if freed
    std::int64_t device_bytes;
  };

  // Collects the events that `read` delivers.
  static Timeline from(const std::function<model::SourceInfo(model::EventSink&)>& read);

  std::vector<std::string> texts;  // names, and shapes as JSON; the first is empty
  std::vector<Track> tracks;
  std::vector<Allocation> allocations;  // by time
};

}  // namespace stepscope
