#include "import/chrome/json_text.hpp"

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <limits>

namespace stepscope {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }

// These remove from the front of `text` what they find there.

bool take(std::string_view& text, char wanted) {
  if (text.empty() || text.front() != wanted) return false;
  text.remove_prefix(1);
  return true;
}

std::string_view take_digits(std::string_view& text) {
  std::size_t count = 0;
  while (count < text.size() && is_digit(text[count])) ++count;
  const std::string_view digits(text.data(), count);
  text.remove_prefix(count);
  return digits;
}

// 0 if there is none, nothing if it is malformed. It saturates beyond the length of any event.
std::optional<std::int64_t> take_exponent(std::string_view& text) {
  if (!take(text, 'e') && !take(text, 'E')) return 0;
  const bool negative = take(text, '-');
  if (!negative) take(text, '+');
  const std::string_view digits = take_digits(text);
  if (digits.empty()) return std::nullopt;
  std::int64_t value = 0;
  for (const char digit : digits) value = std::min<std::int64_t>(value * 10 + digit - '0', 1 << 30);
  return negative ? -value : value;
}

// The UTF-16 unit of the \uXXXX that `text` begins with.
std::optional<unsigned> code_unit(std::string_view text) {
  if (text.size() < 6 || !text.starts_with("\\u")) return std::nullopt;
  unsigned unit = 0;
  const char* end = text.data() + 6;
  if (std::from_chars(text.data() + 2, end, unit, 16).ptr != end) return std::nullopt;
  return unit;
}

constexpr auto kLatestNs = static_cast<std::uint64_t>(std::numeric_limits<Nanos>::max());

}  // namespace

std::optional<Nanos> parse_microseconds(std::string_view text) {
  const bool negative = take(text, '-');
  const std::string_view whole = take_digits(text);
  const std::string_view decimals = take(text, '.') ? take_digits(text) : std::string_view();
  const auto exponent = take_exponent(text);
  const std::int64_t count = std::ssize(whole) + std::ssize(decimals);
  if (!exponent || !text.empty() || count == 0) return std::nullopt;

  const auto digit = [&](std::int64_t place) -> unsigned {
    if (place < 0 || place >= count) return 0;
    const auto index = static_cast<std::size_t>(place);
    return static_cast<unsigned>(
        (index < whole.size() ? whole[index] : decimals[index - whole.size()]) - '0');
  };
  const std::int64_t point = std::ssize(whole) + *exponent + 3;
  std::uint64_t value = 0;
  for (std::int64_t place = 0; place < point && (place < count || value != 0); ++place) {
    if (value > kLatestNs / 10) return std::nullopt;
    value = value * 10 + digit(place);
  }
  if (digit(point) >= 5) ++value;
  if (value > kLatestNs) return std::nullopt;
  return negative ? -static_cast<Nanos>(value) : static_cast<Nanos>(value);
}

bool is_json_literal(std::string_view text) {
  if (!text.empty() && text.front() > '9') {
    return text == "true" || text == "false" || text == "null";
  }
  take(text, '-');
  const std::string_view whole = take_digits(text);
  if (whole.empty() || (whole.size() > 1 && whole.front() == '0')) return false;
  if (text.empty()) return true;
  if (take(text, '.') && take_digits(text).empty()) return false;
  return take_exponent(text) && text.empty();
}

std::size_t json_escape_length(std::string_view text) {
  if (text.size() < 2) return 0;
  if (std::string_view("\"\\/bfnrt").find(text[1]) != std::string_view::npos) return 2;
  const auto first = code_unit(text);
  if (!first) return 0;
  if (*first < 0xD800 || *first > 0xDFFF) return 6;
  const auto second = code_unit(text.substr(6));
  return *first < 0xDC00 && second && *second >= 0xDC00 && *second <= 0xDFFF ? 12 : 0;
}

}  // namespace stepscope
