// What only the launcher sees of how its command's processes ended.
#pragma once

#include "base/clock.hpp"
#include "cli/child.hpp"
#include "cli/launch_notes.hpp"

namespace stepscope::cli {

// Adds it to the attempts that ended without a goodbye. `started_wall_ns` is the command's start.
void note_endings(const fs::path& run_dir, const EndedChild& child, const LaunchNotes& notes,
                  Nanos started_wall_ns);

}  // namespace stepscope::cli
