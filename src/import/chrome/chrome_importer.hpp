// Chrome traces, as torch.profiler, torch_npu and stepscope's own windows write them.
#pragma once

#include <string_view>

#include "import/importer.hpp"

namespace stepscope {

bool is_chrome_trace(std::string_view head);
model::SourceInfo import_chrome_trace(const fs::path& path, model::EventSink& sink,
                                      const ReadOptions& options);

inline constexpr Importer kChromeImporter = {is_chrome_trace, import_chrome_trace};

}  // namespace stepscope
