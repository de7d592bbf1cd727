#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "base/files.hpp"

namespace stepscope {

// A file's text from start to end, inflated if its first bytes say gzip. Failures throw Error.
class InputFile {
 public:
  explicit InputFile(const fs::path& path);
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;
  ~InputFile();

  // Returns the bytes read, which are fewer than `size` only at the end. A gzip stream that is
  // cut short simply ends there.
  std::size_t read(char* text, std::size_t size);

  // Damage to gzip data shows only at its end. This reads on to there, and throws if there is any.
  void check_rest();

  // In bytes on disk.
  std::uint64_t position() const { return position_; }
  std::uint64_t size() const { return size_; }

 private:
  struct Gzip;

  std::size_t read_disk(void* data, std::size_t size);
  std::size_t read_gzip(char* text, std::size_t size);

  File file_;
  std::uint64_t size_;
  std::size_t position_ = 0;
  std::unique_ptr<Gzip> gzip_;
};

}  // namespace stepscope
