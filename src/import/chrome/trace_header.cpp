#include "import/chrome/trace_header.hpp"

#include <simdjson.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/text.hpp"

namespace stepscope {
namespace {

using Element = simdjson::simdjson_result<simdjson::dom::element>;

std::string string_of(Element element) {
  std::string_view text;
  return element.get(text) == simdjson::SUCCESS ? std::string(text) : std::string();
}

// Other tools write it as a string, or with a point or an exponent.
std::optional<std::int64_t> integer_of(Element element) {
  if (std::int64_t number = 0; element.get(number) == simdjson::SUCCESS) return number;
  if (double real = 0; element.get(real) == simdjson::SUCCESS && std::abs(real) < 9e18) {
    return static_cast<std::int64_t>(real);
  }
  return parse_integer(string_of(element));
}

// torch writes -1 for a process that is in no group.
std::optional<int> count_of(Element element) {
  const std::int64_t number = integer_of(element).value_or(-1);
  if (number < 0 || number > std::numeric_limits<int>::max()) return std::nullopt;
  return static_cast<int>(number);
}

std::vector<std::string> device_names(Element properties) {
  std::vector<std::string> names;
  simdjson::dom::array devices;
  if (properties.get(devices) != simdjson::SUCCESS) return names;
  for (const simdjson::dom::element device : devices) names.push_back(string_of(device["name"]));
  return names;
}

}  // namespace

void add_trace_member(TraceFile& file, const std::string& key, std::string value) {
  simdjson::dom::parser parser;
  std::string name = string_of(parser.parse(key));
  if (name == "distributedInfo") {
    const Element info = parser.parse(value);
    file.rank = count_of(info["rank"]);
    file.world_size = count_of(info["world_size"]);
    file.backend = string_of(info["backend"]);
  } else if (name == "baseTimeNanoseconds") {
    file.base_time_ns = integer_of(parser.parse(value));
    // Any other is no Unix time, and the difference of two could overflow.
    if (file.base_time_ns < 0 || file.base_time_ns >= Nanos{1} << 62U) file.base_time_ns.reset();
  } else if (name == "host_name") {
    file.host = string_of(parser.parse(value));
  } else if (name == "deviceProperties" || name == "computeProperties") {
    file.devices = device_names(parser.parse(value));
  }
  std::erase_if(file.members, [&](const auto& member) { return member.first == name; });
  file.members.emplace_back(std::move(name), std::move(value));
}

}  // namespace stepscope
