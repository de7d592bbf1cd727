#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

#include "base/clock.hpp"
#include "base/json_writer.hpp"
#include "import/chrome/trace_reader.hpp"

namespace stepscope {

// Streams a Chrome trace in Kineto's schema. Times are nanoseconds since the Unix epoch.
class TraceWriter {
 public:
  struct Track {
    std::int64_t pid;
    std::int64_t tid;
  };
  using Members = std::function<void(JsonWriter&)>;

  // Top-level keys, each with its value as JSON. Of two with one key, the later holds.
  using Header = std::vector<std::pair<std::string, std::string>>;

  // Writes a whole trace, whose events `events` adds. No event may begin before `base_ns`.
  static void write(Output& output, Nanos base_ns, const Header& header,
                    const std::function<void(TraceWriter&)>& events);

  Nanos base_ns() const { return base_ns_; }

  // An event that is strict JSON already.
  void event(std::string_view json) { json_.literal(json); }

  // An event of a trace whose times count from `base_ns`.
  void copy(const TraceEvent& event, Nanos base_ns);

  void name_process(std::int64_t pid, std::string_view name);
  void name_thread(Track track, std::string_view name);
  void span(Track track, std::string_view category, std::string_view name, Nanos start_ns,
            Nanos duration_ns, const Members& args = nullptr);

 private:
  TraceWriter(JsonWriter& json, Nanos base_ns) : json_(json), base_ns_(base_ns) {}

  void begin_event(std::string_view type, std::string_view name, Track track);
  void metadata(std::string_view what, Track track, std::string_view name);
  void microseconds(std::string_view key, Nanos ns);

  JsonWriter& json_;
  Nanos base_ns_;
};

// Appends nanoseconds as microseconds with three decimals. A double would lose the last of them.
void append_microseconds(fmt::memory_buffer& text, Nanos ns);

}  // namespace stepscope
