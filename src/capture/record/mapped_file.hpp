#pragma once

#include <cstddef>
#include <string_view>

#include "base/files.hpp"

namespace stepscope {

enum class Storage {
  kDirect,    // The memory is the file's own pages, which the kernel keeps if the process dies.
  kMirrored,  // The memory is private, and a background thread copies it to the file.
};

// Mirrored where a store to a mapped page could wait for a server or raise SIGBUS.
Storage storage_for(const fs::path& folder);

// Throws Error where growing a file to this size would raise SIGXFSZ.
void check_size_limit(const fs::path& path, std::size_t size);

// Zeroed memory of a fixed size, on its own or backed by a new file. Storing to it cannot fail:
// a direct file's blocks are allocated before it is mapped.
class MappedFile {
 public:
  explicit MappedFile(std::size_t size);
  MappedFile(const fs::path& path, std::size_t size, Storage storage);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  std::byte* data() const { return data_; }
  bool mirrored() const { return mirrored_; }
  const File& file() const { return file_; }

  // Of a mirrored file: copies a range of the memory to it.
  void mirror(std::size_t offset, std::size_t size) const;

  // Of a mirrored file: makes what was copied visible to other hosts.
  void publish() const;

  // Gives back the disk space beyond `size`. The memory there must not be touched again.
  void shrink(std::size_t size) const noexcept;

 private:
  File file_;
  std::byte* data_ = nullptr;
  std::size_t size_;
  bool mirrored_ = false;
};

}  // namespace stepscope
