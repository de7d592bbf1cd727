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

// The data gains "lines": the text's paragraphs, as {label, text, tone}.
void write_document(const Document& document, Output& output);

}  // namespace stepscope::html
