#include "format/recording.hpp"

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

Nanos Recording::device_time_of(const Step& step) const {
  Nanos total = 0;
  for_each_timed_phase(step, [&](NameId /*name*/, Nanos ns) { total += ns; });
  return std::min(total, format::PhaseTime::kMaxNs);
}

}  // namespace stepscope
