// Places traces that another profiler recorded during a run into that run, as windows.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "analysis/digest/digest.hpp"
#include "analysis/digest/trace/trace_job.hpp"

namespace stepscope {

// A trace belongs to the attempt that has its rank and process, and that took steps at its time.
class PlacedTraces {
 public:
  explicit PlacedTraces(std::vector<JobFile> files);

  // Gives the rank's traces the run's step numbers, and marks those steps as profiled. Different
  // ranks may be placed at the same time. Throws Error if a trace's steps are not the run's.
  void place(int rank, std::span<Recording> attempts);

  // Throws Error if a trace of one of these ranks has found no attempt. No ranks means all.
  void check_placed(std::span<const int> ranks, const fs::path& run) const;

  // Adds the traces that were placed in the digest's attempts, and uses them up.
  void add_windows(RankDigest& rank);

 private:
  struct Entry {
    JobFile file;
    bool is_placed = false;
    fs::path copy_of = {};  // the run's own window of the same steps
  };

  std::span<Entry> entries_of(int rank);

  std::vector<Entry> entries_;  // by rank
};

}  // namespace stepscope
