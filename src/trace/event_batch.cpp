#include "trace/event_batch.hpp"

#include <simdjson.h>

#include <algorithm>
#include <cstring>
#include <new>
#include <type_traits>

#include "base/text.hpp"
#include "trace/json_number.hpp"
#include "trace/json_text.hpp"

namespace stepscope {
namespace {

namespace ondemand = simdjson::ondemand;

constexpr std::string_view kBatchEnd = "{}]";

// Where a key begins. The padding behind the text makes it safe to compare past the key's end.
// Keys are compared as they are written: no profiler escapes a plain letter.
class Key {
 public:
  explicit Key(const char* text) : text_(text) {}

  char initial() const { return text_[0]; }
  [[gnu::always_inline]] bool is(std::string_view name) const {
    return std::memcmp(text_, name.data(), name.size()) == 0 && text_[name.size()] == '"';
  }

 private:
  const char* text_;
};

// In halves, since GCC assigns over 256 bytes with a "rep" instruction: a tenth of the parsing
// time.
void clear_event(TraceEvent& event) {
  static_assert(std::is_trivially_copyable_v<TraceEvent> && sizeof event % 2 == 0);
  static const TraceEvent blank;
  constexpr std::size_t kHalf = sizeof event / 2;
  auto* const to = reinterpret_cast<char*>(&event);
  const auto* const from = reinterpret_cast<const char*>(&blank);
  std::memcpy(to, from, kHalf);
  std::memcpy(to + kHalf, from + kHalf, kHalf);
}

bool escapes_are_valid(std::string_view text) {
  for (std::size_t at = text.find('\\'); at != std::string_view::npos;) {
    const std::size_t length = json_escape_length(text.substr(at));
    if (length == 0) return false;
    at = text.find('\\', at + length);
  }
  return true;
}

std::string_view without_trailing_space(std::string_view text) {
  while (!text.empty() && is_json_space(text.back())) text.remove_suffix(1);
  return text;
}

}  // namespace

// simdjson's On-Demand parser checks only what it is asked for. This asks for every value, since
// events are handed on as strict JSON. Each function returns false for anything else.
class EventBatch::Parser {
 public:
  [[gnu::flatten]] bool parse(std::string_view array, std::size_t capacity,
                              std::vector<TraceEvent>& events, std::size_t& count) {
    has_escapes_ = array.find('\\') != std::string_view::npos;
    if (has_escapes_ && !escapes_are_valid(array)) return false;
    const auto error = parser_.iterate(array.data(), array.size(), capacity).get(document_);
    if (error == simdjson::MEMALLOC) throw std::bad_alloc();
    ondemand::array elements;
    if (error != simdjson::SUCCESS || failed(document_.get_array().get(elements))) return false;

    const char* const last = array.data() + array.size() - kBatchEnd.size();
    for (auto element : elements) {
      ondemand::value value;
      if (failed(element.get(value))) return false;
      const char* const start = value.raw_json_token().data();
      if (start == last) return true;
      if (count == events.size()) events.emplace_back();
      TraceEvent& event = events[count];
      clear_event(event);
      if (!read_event(value, event) || !text_since(start, event.json)) return false;
      if (event.type != 0) ++count;
    }
    return false;
  }

 private:
  static bool failed(simdjson::error_code error) { return error != simdjson::SUCCESS; }

  bool read_event(ondemand::value& object, TraceEvent& event) {
    constexpr int kDepth = 2;
    return each_member(object, [&](Key key, ondemand::value& value) {
      switch (key.initial()) {
        case 'a':
          if (key.is("args")) return read_arguments(value, event);
          break;
        case 'c':
          if (key.is("cat")) return read(value, kDepth, event.category);
          break;
        case 'd':
          if (key.is("dur")) return read_time(value, event.duration_ns);
          break;
        case 'i':
          if (key.is("id")) return read(value, kDepth, event.id);
          break;
        case 'n':
          if (key.is("name")) return read(value, kDepth, event.name);
          break;
        case 'p':
          if (key.is("pid")) return read(value, kDepth, event.pid);
          if (key.is("ph")) {
            std::string_view text;
            const bool valid = read(value, kDepth, text);
            event.type = text.size() == 1 ? text.front() : '\0';
            return valid;
          }
          break;
        case 't':
          if (key.is("tid")) return read(value, kDepth, event.tid);
          if (key.is("ts")) return read_time(value, event.start_ns);
          break;
        default:
          break;
      }
      return check(value, kDepth);
    });
  }

  bool read_arguments(ondemand::value& object, TraceEvent& event) {
    constexpr int kDepth = 3;
    if (object.raw_json_token().front() != '{') return check(object, kDepth - 1);
    return each_member(object, [&](Key key, ondemand::value& value) {
      switch (key.initial()) {
        case 'B':
          if (key.is("Bytes")) return read_integer(value, event.bytes);
          break;
        case 'C':
          if (key.is("Collective name")) return read(value, kDepth, event.collective);
          break;
        case 'D':
          if (key.is("Device Type")) return read_integer(value, event.device_type);
          if (key.is("Device Id")) return read_integer(value, event.device_id);
          break;
        case 'E':
          if (key.is("External id")) return read_integer(value, event.external_id);
          break;
        case 'I':
          if (key.is("Input Dims") || key.is("Input dims")) {
            const char* const start = value.raw_json_token().data();
            const bool is_array = *start == '[';
            return check(value, kDepth) && (!is_array || text_since(start, event.input_dims));
          }
          break;
        case 'P':
          if (key.is("Process Group Name")) return read(value, kDepth, event.process_group);
          break;
        case 'T':
          if (key.is("Total Allocated")) return read_integer(value, event.total_allocated);
          if (key.is("Total Reserved")) return read_integer(value, event.total_reserved);
          break;
        case 'b':
          if (key.is("bytes")) return read_integer(value, event.copied_bytes);
          break;
        case 'c':
          if (key.is("correlation")) return read_integer(value, event.correlation);
          break;
        case 'e':
          if (key.is("external id")) return read_integer(value, event.external_id);
          break;
        case 'n':
          if (key.is("name")) return read(value, kDepth, event.given_name);
          break;
        default:
          break;
      }
      return check(value, kDepth);
    });
  }

  template <typename Visit>
  static bool each_member(ondemand::value& value, Visit&& visit) {
    ondemand::object object;
    if (failed(value.get_object().get(object))) return false;
    for (auto member : object) {
      if (failed(member.error())) return false;
      ondemand::field& field = member.value_unsafe();
      if (!visit(Key(field.key().raw()), field.value())) return false;
    }
    return true;
  }

  bool read_time(ondemand::value& value, std::optional<Nanos>& ns) const {
    const PlainNumber number(value.raw_json_token().data());
    if (number.length() > 0) {
      ns = number.microseconds();
      return true;
    }
    std::string_view text;
    const bool valid = read_any(value, 2, text);
    ns = parse_microseconds(text);
    return valid;
  }

  bool read_integer(ondemand::value& value, std::optional<std::int64_t>& integer) const {
    const PlainNumber number(value.raw_json_token().data());
    if (number.is_integer()) {
      integer = number.integer();
      return true;
    }
    std::string_view text;
    const bool valid = read_any(value, 3, text);
    // A trace that passed through a data frame has 12.0 for 12.
    integer = parse_integer(text.ends_with(".0") ? text.substr(0, text.size() - 2) : text);
    return valid;
  }

  // A string's content or a number's text; empty for any other value.
  bool read(ondemand::value& value, int depth, std::string_view& text) const {
    const std::string_view token = value.raw_json_token();
    if (*token.data() == '"') {
      const std::string_view quoted = without_trailing_space(token);
      text = {quoted.data() + 1, quoted.size() - 2};
      if (!has_escapes_ || text.find('\\') == std::string_view::npos) return check(value, depth);
    } else if (const std::size_t length = PlainNumber(token.data()).length(); length > 0) {
      text = {token.data(), length};
      return true;
    }
    return read_any(value, depth, text);
  }

  [[gnu::noinline]] static bool read_any(ondemand::value& value, int depth,
                                         std::string_view& text) {
    const std::string_view token = value.raw_json_token();
    text = {};
    if (!check(value, depth)) return false;
    if (token.front() == '"') return !failed(value.get_string().get(text));
    if (token.front() <= '9') text = without_trailing_space(token);
    return true;
  }

  // A token runs up to the next one. It consumes containers, and leaves other values unread.
  static bool check(ondemand::value& value, int depth) {
    const std::string_view token = value.raw_json_token();
    const char initial = *token.data();
    // simdjson would skip a string before a colon as if it were a key.
    if (initial == '"') return *(token.data() + token.size()) != ':';
    if (initial == '{' || initial == '[') return check_container(value, depth);
    return PlainNumber(token.data()).length() > 0 || check_literal(token);
  }

  [[gnu::noinline]] static bool check_literal(std::string_view token) {
    return is_json_literal(without_trailing_space(token));
  }

  [[gnu::noinline]] static bool check_container(ondemand::value& container, int depth) {
    if (depth > kMaxEventNesting) return false;
    if (container.raw_json_token().front() == '{') {
      return each_member(container,
                         [&](Key, ondemand::value& value) { return check(value, depth + 1); });
    }
    ondemand::array array;
    if (failed(container.get_array().get(array))) return false;
    for (auto element : array) {
      if (failed(element.error()) || !check(element.value_unsafe(), depth + 1)) return false;
    }
    return true;
  }

  // The text of the container that began at `start` and has just been consumed.
  bool text_since(const char* start, std::string_view& json) {
    const char* next = nullptr;
    if (failed(document_.current_location().get(next))) return false;
    json = without_trailing_space({start, next});
    return true;
  }

  ondemand::parser parser_;
  ondemand::document document_;
  bool has_escapes_ = false;
};

EventBatch::EventBatch() : parser_(std::make_unique<Parser>()) { resize(0); }

EventBatch::~EventBatch() = default;

char* EventBatch::resize(std::size_t size) {
  const std::size_t needed = 1 + size + kBatchEnd.size() + simdjson::SIMDJSON_PADDING;
  if (buffer_.size() < needed) buffer_.resize(needed);
  size_ = size;
  return buffer_.data() + 1;
}

bool EventBatch::parse() {
  buffer_.front() = '[';
  char* const end = std::ranges::copy(kBatchEnd, buffer_.data() + 1 + size_).out;
  // In text with an unclosed bracket, simdjson takes the padding for the next token.
  std::fill_n(end, simdjson::SIMDJSON_PADDING, ' ');
  count_ = 0;
  return parser_->parse({buffer_.data(), end}, buffer_.size(), events_, count_);
}

}  // namespace stepscope
