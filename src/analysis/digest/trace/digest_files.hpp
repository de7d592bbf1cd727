// The map step: many trace files become digests, on all cores.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "analysis/digest/trace/trace_digest.hpp"
#include "import/sources.hpp"

namespace stepscope {

// Told the bytes on disk that have been dealt with. It is called on any thread, one at a time.
using Progress = std::function<void(std::uint64_t done, std::uint64_t total)>;

struct DigestOptions {
  int threads = 0;     // 0 for all usable cores
  bool store = false;  // Stored digests are reused either way.
  Progress progress{};
};

struct FileDigest {
  std::optional<TraceDigest> digest;
  std::string error;           // why there is none, or why it could not be stored; names the file
  bool is_other_file = false;  // It lay in a folder and is no trace, which is nobody's fault.
  bool reused = false;
};

// Calls take(index, result) for each file in order, on the calling thread.
void digest_files(std::span<const TraceSource> files, const DigestOptions& options,
                  const std::function<void(std::size_t, FileDigest)>& take);

// The files of one of `tasks` tasks. Shares are disjoint and even in bytes, and tasks that see the
// same files agree on them without talking.
std::vector<TraceSource> share_of_files(std::span<const TraceSource> files, int task, int tasks);

}  // namespace stepscope
