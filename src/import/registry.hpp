// Picks the importer for a file or for a rank's folder by its content.
#pragma once

#include <span>
#include <vector>

#include "import/importer.hpp"

namespace stepscope {

using Importers = std::span<const Importer>;

Importers all_importers();

// False also if the file cannot be read.
bool is_recognised(const fs::path& path);

// The first importer that recognises the file. If none does, it throws OtherFormat for a format
// that it can name, and otherwise returns the last importer, whose error says what is wrong.
const Importer& pick_importer(const fs::path& path, Importers importers = all_importers());

// Throws Error.
inline model::SourceInfo import_file(const fs::path& path, model::EventSink& sink,
                                     const ReadOptions& options = {},
                                     Importers importers = all_importers()) {
  return pick_importer(path, importers).read(path, sink, options);
}

bool is_rank_folder(const fs::path& folder);

// The attempts in a rank's folder, oldest first; at least one. Throws Error.
std::vector<Recording> import_rank(const fs::path& rank_dir);

}  // namespace stepscope
