// JSON's tokens as text. Times are read here, since a double would lose their nanoseconds.
#pragma once

#include <cstddef>
#include <optional>
#include <string_view>
#include <utility>

#include "base/clock.hpp"

namespace stepscope {

inline bool is_json_space(char c) { return c == ' ' || c == '\n' || c == '\r' || c == '\t'; }

// A number, true, false or null, by the strict grammar.
bool is_json_literal(std::string_view text);

// The bytes of the escape that `text` begins with, backslash included. 0 if JSON has no such
// escape, or if it is half a surrogate pair.
std::size_t json_escape_length(std::string_view text);

// Decimal microseconds, perhaps with an exponent, as the nearest nanosecond; halves go away from
// zero. Nothing if the text is no number or the result does not fit.
std::optional<Nanos> parse_microseconds(std::string_view text);

// Calls visit(key, value) with the text of each member of an object that is strict JSON.
template <typename Visit>
void for_each_member(std::string_view object, Visit&& visit) {
  std::string_view key;
  std::size_t value_start = 0;
  int depth = 0;
  for (std::size_t at = 0; at < object.size(); ++at) {
    const char c = object[at];
    if (c == '"') {
      const std::size_t start = at++;
      while (at < object.size() && object[at] != '"') at += object[at] == '\\' ? 2U : 1U;
      if (key.empty()) key = object.substr(start, at + 1 - start);
    } else if (c == '{' || c == '[') {
      ++depth;
    } else if (depth > 1) {
      if (c == '}' || c == ']') --depth;
    } else if (c == ':') {
      value_start = at + 1;
    } else if ((c == ',' || c == '}') && !key.empty()) {
      std::size_t end = at;
      while (is_json_space(object[value_start])) ++value_start;
      while (is_json_space(object[end - 1])) --end;
      visit(std::exchange(key, {}), object.substr(value_start, end - value_start));
    }
  }
}

}  // namespace stepscope
