#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "base/files.hpp"
#include "format/records.hpp"

namespace stepscope::format {

// Some words of a file that is only appended to, for reading any number of times.
//
// A process keeps up to 16 MiB of snapshots in memory, so a short run is read from disk once. Other
// snapshots are read from their files each time. They are never mapped, because a writer shortens
// its files when it closes.
class FileSnapshot {
 public:
  // Takes up to `words` words after `offset` bytes. Throws Error.
  FileSnapshot(const File& file, std::size_t offset, std::size_t words);

  std::size_t size() const { return size_; }
  void truncate(std::size_t words) { size_ = words; }

  // Up to `count` words from `first` on, which may be put into `buffer`. Throws Error if the file
  // no longer has them.
  std::span<const Word> read(std::size_t first, std::size_t count, std::vector<Word>& buffer) const;

  [[noreturn]] void throw_changed() const;

 private:
  struct Cached;

  fs::path path_;
  std::size_t offset_;
  std::size_t size_;
  std::shared_ptr<const Cached> cached_;
};

}  // namespace stepscope::format
