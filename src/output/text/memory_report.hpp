// The part of a report that is about memory.
#pragma once

#include "analysis/report/report.hpp"
#include "base/json_writer.hpp"
#include "output/text/text_layout.hpp"

namespace stepscope {

// The job's peaks, each with its rank, and their trends.
void write_memory_text(const Report& report, TextLayout& layout);

// The value of a rank's "memory".
void write_memory_json(JsonWriter& json, const RankDigest& rank);

// The value of a failure's "out_of_memory".
void write_out_of_memory_json(JsonWriter& json, const std::optional<OutOfMemory>& found);

}  // namespace stepscope
