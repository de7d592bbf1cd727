#pragma once

#include "base/json_writer.hpp"

namespace stepscope {

// An array with an object for each element, whose members `members(element)` writes.
template <typename Range, typename Members>
void write_objects(JsonWriter& json, const Range& range, Members&& members) {
  json.array([&] {
    for (const auto& element : range) json.object([&] { members(element); });
  });
}

}  // namespace stepscope
