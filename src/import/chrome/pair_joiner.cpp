#include "import/chrome/pair_joiner.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "import/chrome/json_text.hpp"
#include "import/chrome/trace_writer.hpp"

namespace stepscope {
namespace {

// These keep memory and time flat where ends are missing.
constexpr std::size_t kMostOpenBytes = std::size_t{32} << 20U;
constexpr std::size_t kDeepestBegin = 256;

// The begin as a complete event, with the arguments of both, and a comma.
std::string join_pair(std::string_view begin, std::string_view end, std::optional<Nanos> duration) {
  fmt::memory_buffer text;
  const auto out = fmt::appender(text);
  fmt::format_to(out, R"({{"ph":"X")");
  std::vector<std::string> arguments;
  const auto add_arguments = [&](std::string_view key, std::string_view object) {
    if (key != R"("args")" || !object.starts_with('{')) return;
    for_each_member(object, [&](std::string_view name, std::string_view value) {
      arguments.push_back(fmt::format("{}:{}", name, value));
    });
  };
  for_each_member(begin, [&](std::string_view key, std::string_view value) {
    add_arguments(key, value);
    if (key != R"("ph")" && key != R"("dur")" && key != R"("args")")
      fmt::format_to(out, ",{}:{}", key, value);
  });
  for_each_member(end, add_arguments);
  if (duration) {
    fmt::format_to(out, R"(,"dur":)");
    append_microseconds(text, *duration);
  }
  fmt::format_to(out, R"(,"args":{{{}}}}},)", fmt::join(arguments, ","));
  return fmt::to_string(text);
}

}  // namespace

void PairJoiner::add_half(const TraceEvent& event) {
  std::pair thread(std::string(event.pid), std::string(event.tid));
  if (event.type == 'B') {
    if (open_bytes_ > kMostOpenBytes) return handle_(event);
    open_bytes_ += event.json.size();
    open_[std::move(thread)].push_back(
        {std::string(event.name), event.start_ns, std::string(event.json)});
    return;
  }
  const auto found = open_.find(thread);
  if (found == open_.end()) return handle_(event);
  std::vector<Begin>& open = found->second;
  const auto deepest =
      open.rbegin() + static_cast<std::ptrdiff_t>(std::min(open.size(), kDeepestBegin));
  const auto begin = std::find_if(open.rbegin(), deepest, [&](const Begin& each) {
    return event.name.empty() || each.name == event.name;
  });
  close(open,
        begin == deepest ? open.size() - 1 : static_cast<std::size_t>(open.rend() - begin - 1),
        event);
  if (open.empty()) open_.erase(found);
}

void PairJoiner::close(std::vector<Begin>& open, std::size_t index, const TraceEvent& end) {
  const Begin begin = std::move(open[index]);
  open.erase(open.begin() + static_cast<std::ptrdiff_t>(index));
  open_bytes_ -= begin.json.size() + begin.inner.size();
  Nanos duration = 0;
  const bool is_timed = begin.start_ns && end.start_ns &&
                        !__builtin_sub_overflow(*end.start_ns, *begin.start_ns, &duration) &&
                        duration >= 0;
  const std::string events =
      join_pair(begin.json, end.json, is_timed ? std::optional(duration) : std::nullopt) +
      begin.inner;
  if (index == 0 || open[index - 1].start_ns != begin.start_ns || open_bytes_ > kMostOpenBytes)
    return deliver(events);
  open[index - 1].inner += events;
  open_bytes_ += events.size();
}

void PairJoiner::finish() {
  for (const auto& [thread, open] : std::exchange(open_, {})) {
    for (const Begin& begin : open) deliver(begin.json + ',' + begin.inner);
  }
}

// The text is made of events that have been parsed before, so it parses again.
void PairJoiner::deliver(std::string_view events) {
  std::ranges::copy(events, batch_.resize(events.size()));
  batch_.parse();
  for (const TraceEvent& event : batch_.events()) handle_(event);
}

}  // namespace stepscope
