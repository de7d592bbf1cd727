#pragma once

#include "import/chrome/trace_reader.hpp"
#include "import/registry.hpp"

namespace stepscope {

// Streams a file of any format as the events of a Chrome trace, for an export. A Chrome trace's
// events keep their text byte for byte, with all that the model has no place for. The events of any
// other format are written from the model. Throws Error.
TraceFile read_as_chrome(const fs::path& path, const EventHandler& handle,
                         const ReadOptions& options = {}, Importers importers = all_importers());

}  // namespace stepscope
