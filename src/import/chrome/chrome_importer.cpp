#include "import/chrome/chrome_importer.hpp"

#include "import/chrome/trace_reader.hpp"
#include "import/chrome/translator.hpp"
#include "import/pattern.hpp"

namespace stepscope {

bool is_chrome_trace(std::string_view head) {
  const std::size_t start = head.find_first_not_of(" \t\r\n\xEF\xBB\xBF");
  return start != std::string_view::npos && (head[start] == '{' || head[start] == '[') &&
         pattern::has(R"("traceEvents"|"schemaVersion"|"ph")").matches(head);
}

model::SourceInfo import_chrome_trace(const fs::path& path, model::EventSink& sink,
                                      const ReadOptions& options) {
  Translator translator(sink);
  const TraceFile file = read_trace(
      path, [&](const TraceEvent& event) { translator.add(event); }, options);
  return translator.finish(path, file);
}

}  // namespace stepscope
