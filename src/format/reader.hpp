#pragma once

#include <vector>

#include "base/files.hpp"
#include "format/layout.hpp"
#include "format/recording.hpp"

namespace stepscope {

enum class WithSpans : bool { kNo, kYes };

// Reads the attempts in a rank's folder, oldest first, also while they are being written.
// Damage becomes a warning in the Recording; a format from the future throws Error.
std::vector<Recording> read_rank(const fs::path& rank_dir, WithSpans with_spans = WithSpans::kNo);

}  // namespace stepscope
