#include "format/attempt_status.hpp"

#include "base/text.hpp"

namespace stepscope {

std::optional<std::string> Facts::text(std::string_view key) const {
  const auto found = find(key);
  if (found == end()) return std::nullopt;
  return found->second;
}

std::optional<std::int64_t> Facts::number(std::string_view key) const {
  return parse_integer(text(key).value_or(""));
}

}  // namespace stepscope
