#include "import/pattern.hpp"

#include <algorithm>

namespace stepscope {
namespace {

bool passes(Pattern::Test test, std::string_view text, std::string_view word) {
  switch (test) {
    case Pattern::Test::kIs:
      return text == word;
    case Pattern::Test::kBegins:
      return text.starts_with(word);
    case Pattern::Test::kEnds:
      return text.ends_with(word);
    default:
      return text.find(word) != std::string_view::npos;
  }
}

}  // namespace

bool Pattern::matches(std::string_view text) const {
  std::string lower;
  if (test == Test::kHasInAnyCase) text = lower = ascii_lower(text);
  for (std::size_t start = 0; start < words.size();) {
    const std::size_t end = std::min(words.find('|', start), words.size());
    if (passes(test, text, words.substr(start, end - start))) return true;
    start = end + 1;
  }
  return false;
}

std::string ascii_lower(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return lower;
}

}  // namespace stepscope
