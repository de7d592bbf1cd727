#include "base/files.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <system_error>

#include "stepscope/error.hpp"

namespace stepscope {

void throw_file_error(std::string_view action, const fs::path& path, int error_number) {
  throw Error(fmt::format("cannot {} {}: {}", action, path.string(),
                          std::generic_category().message(error_number)));
}

// O_NONBLOCK keeps a FIFO that stands where a file should be from hanging us.
File::File(fs::path path, int flags)
    : path_(std::move(path)),
      descriptor_(::open(path_.c_str(), flags | O_CLOEXEC | O_NONBLOCK, 0666)) {
  if (descriptor_ < 0) throw_file_error((flags & O_CREAT) != 0 ? "create" : "open", path_, errno);
}

File& File::operator=(File&& other) noexcept {
  std::swap(path_, other.path_);
  std::swap(descriptor_, other.descriptor_);
  return *this;
}

File File::create(const fs::path& path) { return {path, O_RDWR | O_CREAT | O_EXCL}; }

File File::adopt(fs::path name, int descriptor) {
  File file;
  file.path_ = std::move(name);
  file.descriptor_ = descriptor;
  return file;
}

std::size_t File::size() const {
  struct stat status {};
  if (::fstat(descriptor_, &status) != 0) throw_file_error("inspect", path_, errno);
  return static_cast<std::size_t>(status.st_size);
}

bool File::is_deleted() const {
  struct stat status {};
  return ::fstat(descriptor_, &status) == 0 && status.st_nlink == 0;
}

std::size_t File::read_at(std::size_t offset, void* data, std::size_t size) const {
  std::size_t done = 0;
  while (done < size) {
    const ssize_t count = ::pread(descriptor_, static_cast<char*>(data) + done, size - done,
                                  static_cast<off_t>(offset + done));
    if (count == 0) break;
    if (count < 0 && errno != EINTR) throw_file_error("read", path_, errno);
    if (count > 0) done += static_cast<std::size_t>(count);
  }
  return done;
}

void File::write_at(std::size_t offset, const void* data, std::size_t size) const {
  for (std::size_t done = 0; done < size;) {
    const ssize_t count = ::pwrite(descriptor_, static_cast<const char*>(data) + done, size - done,
                                   static_cast<off_t>(offset + done));
    if (count < 0 && errno != EINTR) throw_file_error("write", path_, errno);
    if (count > 0) done += static_cast<std::size_t>(count);
  }
}

void File::close() noexcept {
  if (descriptor_ >= 0) ::close(std::exchange(descriptor_, -1));
}

std::optional<std::string> read_small_file(const fs::path& path) {
  constexpr std::size_t kLimit = 1 << 20;
  try {
    const File file(path, O_RDONLY);
    std::string text;
    std::array<char, 4096> block{};
    while (text.size() < kLimit) {
      const std::size_t count = file.read_at(text.size(), block.data(), block.size());
      text.append(block.data(), count);
      if (count < block.size()) break;
    }
    return text;
  } catch (const Error&) {
    return std::nullopt;
  }
}

void replace_small_file(const fs::path& path, std::string_view text) {
  const fs::path draft = fmt::format("{}.{}.new", path.string(), ::getpid());
  ::unlink(draft.c_str());
  try {
    File::create(draft).write_at(0, text.data(), text.size());
    if (::rename(draft.c_str(), path.c_str()) != 0) throw_file_error("create", path, errno);
  } catch (const Error&) {
    ::unlink(draft.c_str());
    throw;
  }
}

std::vector<fs::path> list_folder(const fs::path& folder) {
  std::vector<fs::path> entries;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    entries.push_back(entry->path());
  }
  std::sort(entries.begin(), entries.end());
  return entries;
}

fs::path absolute_path(const fs::path& path) {
  std::error_code error;
  const fs::path absolute = fs::absolute(path, error);
  return error ? path : absolute;
}

bool path_exists(const fs::path& path) { return ::access(path.c_str(), F_OK) == 0; }

}  // namespace stepscope
