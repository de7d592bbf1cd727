// The trainings of a run directory side by side.
#pragma once

#include "analysis/report/report.hpp"
#include "base/json_writer.hpp"
#include "output/text/text_layout.hpp"

namespace stepscope {

// A table of the last `rows`; nothing if there is only one.
void write_trainings_text(const Report& report, std::size_t rows, TextLayout& layout);

void write_trainings_json(JsonWriter& json, const Report& report);

}  // namespace stepscope
