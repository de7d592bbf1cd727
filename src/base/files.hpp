#pragma once

#include <sys/types.h>

#include <atomic>
#include <cstddef>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "stepscope/error.hpp"

namespace stepscope {

namespace fs = std::filesystem;

// A system call on a file has failed.
class FileError : public Error {
 public:
  FileError(const std::string& message, int number) : Error(message), error_number(number) {}

  int error_number;  // errno
};

// Throws FileError("cannot <action> <path>: <what error_number means>").
[[noreturn]] void throw_file_error(std::string_view action, const fs::path& path, int error_number);

// An open file. No program that this process starts inherits it. Failures throw Error.
//
// The descriptors of a job are its script's, which may close ours, as a daemon does, and get their
// numbers for files of its own. So each use first checks that the descriptor still leads to this
// file, and else opens the file again. The number is a high one, which a script does not get in
// the moment between that check and the use.
class File {
 public:
  File() = default;
  File(fs::path path, int flags);
  File(File&& other) noexcept { *this = std::move(other); }
  File& operator=(File&& other) noexcept;
  ~File() { close(); }

  // Fails if anything, even a symbolic link, has this name already.
  static File create(const fs::path& path);

  // Takes over a descriptor. The name is for messages.
  static File adopt(fs::path name, int descriptor);

  // For use at once, never for keeping. -1 if no file is open.
  int descriptor() const;

  // False once someone else has closed the descriptor, until the next use.
  bool has_descriptor() const noexcept { return leads_here(descriptor_); }

  const fs::path& path() const { return path_; }
  std::size_t size() const;
  bool is_deleted() const;

  // Returns the bytes read, which are fewer than `size` only at the end of the file.
  std::size_t read_at(std::size_t offset, void* data, std::size_t size) const;
  void write_at(std::size_t offset, const void* data, std::size_t size) const;

  // Maps the first bytes for reading. A mapping keeps the file open, and cannot be closed by
  // others.
  std::shared_ptr<const char> map(std::size_t size) const;

  // Async-signal-safe.
  void close() noexcept;

 private:
  void take(int descriptor);
  bool leads_here(int descriptor) const noexcept;
  int reopen(int lost) const;

  fs::path path_;
  int access_ = 0;  // O_RDONLY or O_RDWR
  std::pair<dev_t, ino_t> identity_;
  mutable std::atomic<int> descriptor_ = -1;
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
