// An attempt's state and first facts, in a time that does not grow with the run.
#pragma once

#include "base/files.hpp"
#include "format/attempt_status.hpp"
#include "format/layout.hpp"

namespace stepscope {

// Damage becomes a warning. A format from the future throws Error.
AttemptStatus read_attempt_status(const format::NumberedPath& attempt);

// A rank's latest attempt. Throws Error if there is none.
format::NumberedPath latest_attempt_of(const fs::path& rank_dir);

}  // namespace stepscope
