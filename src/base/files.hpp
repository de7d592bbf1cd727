#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace stepscope {

namespace fs = std::filesystem;

// Throws Error("cannot <action> <path>: <what error_number means>").
[[noreturn]] void throw_file_error(std::string_view action, const fs::path& path, int error_number);

// An open file. No program that this process starts inherits it. Failures throw Error.
class File {
 public:
  File() = default;
  File(fs::path path, int flags);
  File(File&& other) noexcept
      : path_(std::move(other.path_)), descriptor_(std::exchange(other.descriptor_, -1)) {}
  File& operator=(File&& other) noexcept;
  ~File() { close(); }

  // Fails if anything, even a symbolic link, has this name already.
  static File create(const fs::path& path);

  // Takes over a descriptor. The name is for messages.
  static File adopt(fs::path name, int descriptor);

  int descriptor() const { return descriptor_; }
  const fs::path& path() const { return path_; }
  std::size_t size() const;
  bool is_deleted() const;

  // Returns the bytes read, which are fewer than `size` only at the end of the file.
  std::size_t read_at(std::size_t offset, void* data, std::size_t size) const;
  void write_at(std::size_t offset, const void* data, std::size_t size) const;

  // Async-signal-safe.
  void close() noexcept;

 private:
  fs::path path_;
  int descriptor_ = -1;
};

// Up to 1 MiB of a file, also one in /proc; nothing if it cannot be read.
std::optional<std::string> read_small_file(const fs::path& path);

// Puts a new file in place of any that has the name, so that a reader sees one or the other whole.
// It follows no symbolic link. Throws Error.
void replace_small_file(const fs::path& path, std::string_view text);

// A folder's entries, sorted; none if it cannot be listed.
std::vector<fs::path> list_folder(const fs::path& folder);

// As it is, if the working directory is not known.
fs::path absolute_path(const fs::path& path);

// The question, without the exception that fs::exists throws where it may not look.
bool path_exists(const fs::path& path);

}  // namespace stepscope
