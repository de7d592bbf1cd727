// The patterns that the vocabulary's tables are written in.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>

namespace stepscope {

struct Pattern {
  enum class Test : std::uint8_t { kIs, kBegins, kEnds, kHas, kHasInAnyCase };

  Test test;
  std::string_view words;  // alternatives, separated by '|'

  bool matches(std::string_view text) const;
};

namespace pattern {

constexpr Pattern is(std::string_view words) { return {Pattern::Test::kIs, words}; }
constexpr Pattern begins(std::string_view words) { return {Pattern::Test::kBegins, words}; }
constexpr Pattern ends(std::string_view words) { return {Pattern::Test::kEnds, words}; }
constexpr Pattern has(std::string_view words) { return {Pattern::Test::kHas, words}; }
constexpr Pattern has_in_any_case(std::string_view lower_case_words) {
  return {Pattern::Test::kHasInAnyCase, lower_case_words};
}

}  // namespace pattern

template <typename Value>
struct Rule {
  Pattern pattern;
  Value value;
};

// The value of the first rule that matches.
template <typename Value, std::size_t kSize>
Value look_up(const std::array<Rule<Value>, kSize>& rules, std::string_view text,
              std::type_identity_t<Value> otherwise) {
  for (const Rule<Value>& rule : rules) {
    if (rule.pattern.matches(text)) return rule.value;
  }
  return otherwise;
}

std::string ascii_lower(std::string_view text);

}  // namespace stepscope
