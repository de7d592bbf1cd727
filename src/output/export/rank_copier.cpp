#include "output/export/rank_copier.hpp"

#include <algorithm>

#include "import/chrome/json_text.hpp"

namespace stepscope {
namespace {

// The reader takes only "name" from a metadata event's arguments.
std::string label_in(std::string_view event) {
  std::string label;
  for_each_member(event, [&](std::string_view key, std::string_view arguments) {
    if (key != "\"args\"" || !arguments.starts_with('{')) return;
    for_each_member(arguments, [&](std::string_view name, std::string_view text) {
      if (name == "\"labels\"" && text.starts_with('"')) label = text.substr(1, text.size() - 2);
    });
  });
  return label;
}

}  // namespace

void RankCopier::begin_file(Nanos base_ns) {
  shift_ns_ = base_ns - trace_.base_ns();
  flow_salt_ = std::hash<std::string>{}(fmt::format("{} {}", rank_, ++files_));
}

void RankCopier::copy(const TraceEvent& event) {
  Process& process = process_of(event.pid);
  if (event.type == 'M' && event.name.starts_with("process_")) {
    if (event.name == "process_name") process.name = event.given_name;
    if (event.name == "process_labels") process.label = label_in(event.json);
    return;
  }
  process.has_events = true;
  text_.clear();
  fmt::format_to(fmt::appender(text_), "{{\"pid\":{}", process.pid);
  for_each_member(event.json, [&](std::string_view key, std::string_view value) {
    if (key == "\"pid\"") return;
    text_.push_back(',');
    text_.append(key);
    text_.push_back(':');
    Nanos time = 0;
    if (key == "\"ts\"" && event.start_ns &&
        !__builtin_add_overflow(*event.start_ns, shift_ns_, &time)) {
      append_microseconds(text_, time);
    } else if (key == "\"id\"" && (event.type == 's' || event.type == 't' || event.type == 'f')) {
      // A hash needs no table of ids, and 53 bits of it pass through a viewer's doubles.
      const fmt::format_int id((std::hash<std::string_view>{}(event.id) ^ flow_salt_) >> 11U);
      text_.append(id.data(), id.data() + id.size());
    } else {
      text_.append(value);
    }
  });
  text_.push_back('}');
  trace_.event({text_.data(), text_.size()});
}

void RankCopier::finish() {
  for (const auto& [old_pid, process] : processes_) {
    if (!process.has_events) continue;
    const std::string& name = process.name.empty() ? old_pid : process.name;
    trace_.name_process(process.pid,
                        fmt::format("rank {}{}{}{}", rank_, name.empty() ? "" : ": ", name,
                                    process.label.empty() ? "" : " (" + process.label + ")"));
    trace_.event(fmt::format(
        R"({{"ph":"M","name":"process_sort_index","pid":{},"tid":0,"args":{{"sort_index":{}}}}})",
        process.pid, rank_));
  }
}

RankCopier::Process& RankCopier::process_of(std::string_view pid) {
  if (const auto known = processes_.find(pid); known != processes_.end()) return known->second;
  Process& process = processes_[std::string(pid)];
  process.pid = next_pid_++;
  return process;
}

}  // namespace stepscope
