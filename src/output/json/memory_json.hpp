#pragma once

#include "analysis/digest/digest.hpp"
#include "base/json_writer.hpp"

namespace stepscope {

// The value of a rank's "memory".
void write_memory_json(JsonWriter& json, const RankDigest& rank);

// The value of a failure's "out_of_memory".
void write_out_of_memory_json(JsonWriter& json, const std::optional<OutOfMemory>& found);

}  // namespace stepscope
