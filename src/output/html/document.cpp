#include "output/html/document.hpp"

#include <array>

#include "base/text.hpp"
#include "output/html/assets.hpp"
#include "output/json/json_lists.hpp"

namespace stepscope::html {
namespace {

// Even if some text did get out of its place, it could load nothing and send nothing.
constexpr std::string_view kHead = R"(<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:">
<meta name="generator" content="stepscope )" STEPSCOPE_VERSION R"(">
<link rel="icon" href="data:,">
)";

void write_replacing(Output& output, std::string_view text, std::string_view for_less,
                     std::string_view for_and) {
  for (std::size_t at = 0; (at = text.find_first_of("<&")) != std::string_view::npos;
       text.remove_prefix(at + 1)) {
    output.write(text.substr(0, at));
    output.write(text[at] == '<' ? for_less : for_and);
  }
  output.write(text);
}

void write_as_text(Output& output, std::string_view text) {
  write_replacing(output, text, "&lt;", "&amp;");
}

// In JSON a "<" can stand only inside a string. Without any, no tag or comment can begin.
void write_data(const Document& document, Output& output) {
  Output escaped([&](std::string_view block) { write_replacing(output, block, "\\u003c", "&"); });
  JsonWriter json(escaped, 0);
  json.object([&] {
    json.key("version").value(STEPSCOPE_VERSION);
    document.data(json);
  });
  escaped.flush();
}

}  // namespace

void write_lines(JsonWriter& json, std::span<const Line> lines) {
  constexpr std::array kTones = {"plain", "strong", "good", "bad"};
  write_objects(json, lines, [&](const Line& line) {
    json.key("label").value(line.label);
    json.key("text").value(line.text);
    json.key("tone").value(kTones.at(static_cast<std::size_t>(line.tone)));
  });
}

void write_document(const Document& document, Output& output) {
  output.print("{}<title>", kHead);
  write_as_text(output, printable(document.title));
  output.print("</title>\n<style>\n{}</style>\n</head>\n<body>\n<noscript><pre>", kStyles);
  write_as_text(output, text_from([&](Output& text) {
                  TextLayout layout(text, {});
                  document.text(layout);
                }));
  output.write("</pre></noscript>\n<script id=\"data\" type=\"application/json\">");
  write_data(document, output);
  output.write("</script>\n");
  if (document.has_charts)
    output.print("<script>\n/*\n{}*/\n{}</script>\n", kChartLicence, kChartScript);
  output.print("<script>\n\"use strict\";\n{}{}</script>\n</body>\n</html>\n", kCommonScript,
               document.script);
}

}  // namespace stepscope::html
