#include "format/file_snapshot.hpp"

#include <fcntl.h>

#include <algorithm>
#include <atomic>

#include "stepscope/error.hpp"

namespace stepscope::format {
namespace {

constexpr std::size_t kMostCachedWords = (16 << 20) / sizeof(Word);

std::atomic<std::size_t> cached_words = 0;

}  // namespace

// It counts against the limit for as long as it lives.
struct FileSnapshot::Cached {
  explicit Cached(std::size_t count)
      : claimed(count), fits((cached_words += count) <= kMostCachedWords) {}
  Cached(const Cached&) = delete;
  Cached& operator=(const Cached&) = delete;
  ~Cached() { cached_words -= claimed; }

  std::size_t claimed;
  bool fits;
  std::vector<Word> words;
};

FileSnapshot::FileSnapshot(const File& file, std::size_t offset, std::size_t words)
    : path_(absolute_path(file.path())),
      offset_(offset),
      size_(std::min(words, (std::max(file.size(), offset) - offset) / sizeof(Word))) {
  auto cached = std::make_shared<Cached>(size_);
  if (!cached->fits) return;
  cached->words.resize(size_);
  size_ = file.read_at(offset, cached->words.data(), size_ * sizeof(Word)) / sizeof(Word);
  cached_ = std::move(cached);
}

std::span<const Word> FileSnapshot::read(std::size_t first, std::size_t count,
                                         std::vector<Word>& buffer) const {
  count = std::min(count, size_ - first);
  if (cached_) return std::span(cached_->words).subspan(first, count);
  if (!path_exists(path_)) throw_changed();
  buffer.resize(count);
  const std::size_t bytes = count * sizeof(Word);
  if (File(path_, O_RDONLY).read_at(offset_ + first * sizeof(Word), buffer.data(), bytes) < bytes)
    throw_changed();
  return buffer;
}

void FileSnapshot::throw_changed() const {
  throw Error(path_.string() +
              " was changed or removed after the run was opened. A long run is read from its files "
              "as it is needed, so keep them in place, and open the run again.");
}

}  // namespace stepscope::format
