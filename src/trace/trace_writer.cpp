#include "trace/trace_writer.hpp"

#include <algorithm>
#include <array>

namespace stepscope {

void TraceWriter::write(Output& output, Nanos base_ns,
                        const std::function<void(TraceWriter&)>& events) {
  JsonWriter json(output, 2);
  TraceWriter writer(json, base_ns);
  json.object([&] {
    json.key("schemaVersion").value(1);
    json.key("displayTimeUnit").value("ms");
    json.key("baseTimeNanoseconds").value(base_ns);
    json.key("traceEvents").array([&] { events(writer); });
  });
}

void TraceWriter::name_process(std::int64_t pid, std::string_view name) {
  metadata("process_name", {pid, 0}, name);
}

void TraceWriter::name_thread(Track track, std::string_view name) {
  metadata("thread_name", track, name);
}

void TraceWriter::span(Track track, std::string_view category, std::string_view name,
                       Nanos start_ns, Nanos duration_ns, const Members& args) {
  json_.object([&] {
    begin_event("X", name, track);
    json_.key("cat").value(category);
    microseconds("ts", start_ns - base_ns_);
    microseconds("dur", duration_ns);
    if (args) json_.key("args").object([&] { args(json_); });
  });
}

void TraceWriter::begin_event(std::string_view type, std::string_view name, Track track) {
  json_.key("ph").value(type);
  json_.key("name").value(name);
  json_.key("pid").value(track.pid);
  json_.key("tid").value(track.tid);
}

void TraceWriter::metadata(std::string_view what, Track track, std::string_view name) {
  json_.object([&] {
    begin_event("M", what, track);
    json_.key("ts").value(0);
    json_.key("args").object([&] { json_.key("name").value(name); });
  });
}

// Written from the integer: a double would lose nanoseconds after a few months.
void TraceWriter::microseconds(std::string_view key, Nanos ns) {
  ns = std::max<Nanos>(ns, 0);
  std::array<char, 32> text{};
  const char* end = fmt::format_to(text.data(), "{}.{:03}", ns / 1000, ns % 1000);
  json_.key(key).literal({text.data(), end});
}

}  // namespace stepscope
