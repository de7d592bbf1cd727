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

enum class StatusDetail {
  kVitals,       // the state and the first facts, in a time that does not grow with the run
  kRecentSteps,  // also memory, and the last ten thousand steps or more
};

// The same for one attempt.
Recording read_attempt_status(const format::NumberedPath& attempt, StatusDetail detail);

// The same for the latest attempt. Throws Error if there is none.
Recording read_rank_status(const fs::path& rank_dir, StatusDetail detail);

}  // namespace stepscope
