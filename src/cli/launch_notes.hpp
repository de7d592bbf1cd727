#pragma once

#include <string>

#include "base/files.hpp"

namespace stepscope::cli {

// A folder in which the Python processes under `stepscope run` say how far they came, each kind
// of note being a file. It lies in the run directory, which other hosts see too, while we live.
class LaunchNotes {
 public:
  explicit LaunchNotes(const fs::path& run_dir);  // Throws Error.
  LaunchNotes(const LaunchNotes&) = delete;
  LaunchNotes& operator=(const LaunchNotes&) = delete;
  ~LaunchNotes();

  const fs::path& dir() const { return dir_; }

  // The cause, and the remedy.
  std::string why_nothing_was_recorded(bool failed) const;

 private:
  fs::path dir_;
};

}  // namespace stepscope::cli
