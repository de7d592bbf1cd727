// JSON's tokens as text. Times are read here, since a double would lose their nanoseconds.
#pragma once

#include <cstddef>
#include <optional>
#include <string_view>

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

}  // namespace stepscope
