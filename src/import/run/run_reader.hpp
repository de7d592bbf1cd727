// Opens a run's attempts, also while they are being written. Damage becomes a warning in the
// Recording. A format from the future throws Error.
#pragma once

#include <vector>

#include "base/files.hpp"
#include "import/importer.hpp"
#include "import/run/recording.hpp"

namespace stepscope {

bool has_attempts(const fs::path& rank_dir);
std::vector<Recording> open_attempts(const fs::path& rank_dir);

inline constexpr RankImporter kRunImporter{has_attempts, open_attempts};

enum class StatusDetail {
  kVitals,       // the state and the first facts
  kRecentSteps,  // also memory, and the last ten thousand steps or more
};

// The latest attempt, in a time that does not grow with the run. Throws Error if there is none.
Recording read_rank_status(const fs::path& rank_dir, StatusDetail detail);

}  // namespace stepscope
