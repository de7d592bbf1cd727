#pragma once

#include <optional>
#include <string>

#include "analysis/digest/trace/trace_digest.hpp"

namespace stepscope {

// Where one trace's digest is kept: in .stepscope-digests/ beside the trace, so that it moves with
// its folder, or in the user's cache if that folder is read-only.
//
// Invariant: a digest is given back only to the version of stepscope that stored it, only if it is
// whole, and only while the trace has the same size, modification time, beginning and end.
class StoredDigest {
 public:
  // Looks at the trace as it is now. Do so before reading it: a file that grows meanwhile then
  // does not match its digest. Throws Error.
  explicit StoredDigest(fs::path trace);

  std::optional<TraceDigest> load() const;

  // The file appears whole or not at all. Throws Error.
  void store(TraceDigest digest) const;

 private:
  std::optional<TraceDigest> load_from(const fs::path& file) const;
  fs::path beside_trace() const;
  std::optional<fs::path> in_cache() const;

  fs::path trace_;
  std::string stamp_;  // the stored file's first line
};

}  // namespace stepscope
