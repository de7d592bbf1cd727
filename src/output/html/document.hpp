#pragma once

#include <functional>

#include "base/json_writer.hpp"
#include "output/text/text_layout.hpp"

namespace stepscope::html {

struct Document {
  std::string title;
  std::function<void(TextLayout&)> text;  // shown where scripts do not run, as in a mail's preview
  std::function<void(JsonWriter&)> data;  // members of the object that the script draws
  std::string_view script;
  bool has_charts;
};

// An array of {label, text, tone}.
void write_lines(JsonWriter& json, std::span<const Line> lines);

void write_document(const Document& document, Output& output);

}  // namespace stepscope::html
