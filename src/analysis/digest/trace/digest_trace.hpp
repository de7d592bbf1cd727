#pragma once

#include "analysis/digest/trace/trace_digest.hpp"
#include "import/registry.hpp"

namespace stepscope {

// Reads a file of any format once, and works out its digest from the model's events. Throws Error.
TraceDigest digest_trace(const fs::path& path, const ReadOptions& options = {},
                         Importers importers = all_importers());

}  // namespace stepscope
