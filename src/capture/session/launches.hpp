// Which run directory a launch records into, where a job's id alone does not say: an allocation
// holds many commands, and the nodes of one torchrun job may have no id in common. Processes agree
// through files that they create exclusively, so the first to ask decides for all.
#pragma once

#include <optional>
#include <string>

#include "base/files.hpp"

namespace stepscope {

// One start of a command.
struct Launch {
  std::string identity;  // the same in all its processes
  std::string command;
  std::string script;            // the part of the command that is the same on all ranks
  int requeues = 0;              // of its allocation, so far
  std::optional<int> rank = {};  // Set if a later launch may have the same identity.
};

// The job's first launch gets `first_run`, and later ones `first_run`-2 and so on. A launch that
// takes up an earlier one, after its death or a requeue, gets that one's directory. Throws Error.
fs::path run_of_launch(const fs::path& first_run, const Launch& launch);

// Every node has its own `stepscope run`, and each of those has made a directory. This returns the
// one that all ranks with this `master` record into, and leaves a note of it for the launcher.
// Throws Error.
fs::path meet_other_nodes(const fs::path& own_run, const fs::path& notes, const std::string& master,
                          int rank);

// The directory that the ranks under a launcher have agreed on, if they met other nodes.
std::optional<fs::path> agreed_run(const fs::path& own_run, const fs::path& notes);

// Removes the meeting files that point to `run`, so that the next launch gets a run of its own.
void end_meetings(const fs::path& run);

}  // namespace stepscope
