#pragma once

#include "analysis/digest/digest.hpp"
#include "base/json_writer.hpp"

namespace stepscope {

// A rank's members from "windows" to "device". `top` limits each list.
void write_windows_json(JsonWriter& json, const RankDigest& rank, std::size_t top);

}  // namespace stepscope
