// Users' text is arbitrary bytes. These functions make it safe for where it is going.
#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace stepscope {

// Replaces each byte that is not part of valid UTF-8 by U+FFFD.
std::string valid_utf8(std::string_view text);

struct Control {
  unsigned code;
  std::size_t bytes;
};

// The character that valid UTF-8 begins with, if a terminal or an editor would obey it: a control
// character, a line separator, or one that changes the direction of text. `valid` is not empty.
std::optional<Control> leading_control(std::string_view valid);

// Valid UTF-8 on one line, with control characters spelled out so that no terminal obeys them.
std::string printable(std::string_view text);

// One word of a POSIX shell command.
std::string shell_word(std::string_view text);

// Code points in valid UTF-8.
std::size_t character_count(std::string_view text);

// The columns that valid UTF-8 takes in a terminal: 4 for "loss", and 4 for "损失".
std::size_t display_width(std::string_view text);

std::vector<std::string_view> split(std::string_view text, char separator);

std::string_view trim(std::string_view text);

// The whole of `text` as a decimal integer.
template <typename Integer = std::int64_t>
std::optional<Integer> parse_integer(std::string_view text) {
  Integer value{};
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value);
  if (error != std::errc{} || stop != end) return std::nullopt;
  return value;
}

}  // namespace stepscope
