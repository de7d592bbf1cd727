// The part of a report that comes from windows: which they were, their operators and kernels.
#pragma once

#include "analysis/digest/digest.hpp"
#include "base/json_writer.hpp"
#include "output/text/text_layout.hpp"

namespace stepscope {

// An operator's or kernel's name for a table: if it is too long, namespaces go before its end does.
std::string short_name(std::string name, std::size_t characters);

// `top` limits each list.
void write_windows_text(const RankDigest& rank, std::string_view whose, std::size_t top,
                        TextLayout& layout);
void write_operators_text(const RankDigest& rank, std::size_t top, TextLayout& layout);

// A rank's members from "windows" to "device".
void write_depth_json(JsonWriter& json, const RankDigest& rank, std::size_t top);

}  // namespace stepscope
