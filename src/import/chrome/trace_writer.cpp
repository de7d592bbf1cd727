#include "import/chrome/trace_writer.hpp"

#include <algorithm>
#include <array>
#include <map>

#include "base/text.hpp"

namespace stepscope {

void append_microseconds(fmt::memory_buffer& text, Nanos ns) {
  ns = std::max<Nanos>(ns, 0);
  const fmt::format_int whole(ns / 1000);
  const auto digit = [&](Nanos unit) { return static_cast<char>('0' + ns / unit % 10); };
  text.append(whole.data(), whole.data() + whole.size());
  text.append(std::array{'.', digit(100), digit(10), digit(1)});
}

void TraceWriter::write(Output& output, Nanos base_ns, const Header& header,
                        const std::function<void(TraceWriter&)>& events) {
  std::map<std::string, std::string> members = {{"displayTimeUnit", "\"ms\""}};
  for (const auto& [key, value] : header) members[valid_utf8(key)] = value;
  members["baseTimeNanoseconds"] = std::to_string(base_ns);
  members.erase("schemaVersion");
  members.erase("traceEvents");
  JsonWriter json(output, 2);
  TraceWriter writer(json, base_ns);
  json.object([&] {
    json.key("schemaVersion").value(1);
    for (const auto& [key, value] : members) json.key(key).literal(value);
    json.key("traceEvents").array([&] { events(writer); });
  });
}

void TraceWriter::copy(const TraceEvent& event, Nanos base_ns) {
  Nanos shift = 0;
  Nanos start = 0;
  // A time that cannot be moved is far out of range, and a reader leaves it out wherever it is.
  if (base_ns == base_ns_ || !event.start_ns || __builtin_sub_overflow(base_ns, base_ns_, &shift) ||
      __builtin_add_overflow(*event.start_ns, shift, &start)) {
    return json_.literal(event.json);
  }
  const auto value = static_cast<std::size_t>(event.start_text - event.json.data());
  fmt::memory_buffer text;
  text.append(event.json.substr(0, value));
  append_microseconds(text, start);
  text.append(event.json.substr(event.json.find_first_of(",}", value)));
  json_.literal({text.data(), text.size()});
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

void TraceWriter::microseconds(std::string_view key, Nanos ns) {
  fmt::memory_buffer text;
  append_microseconds(text, ns);
  json_.key(key).literal({text.data(), text.size()});
}

}  // namespace stepscope
