#include "base/files.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <system_error>

#include "stepscope/error.hpp"

namespace stepscope {
namespace {

// O_NONBLOCK keeps a FIFO that stands where a file should be from hanging us.
constexpr int kAlwaysOpenWith = O_CLOEXEC | O_NONBLOCK;

// The kernel gives out the lowest free number, so this moves a descriptor out of the way: to 768 or
// above, or with a lower `ulimit -n` to its last quarter.
int to_high_number(int descriptor) {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  const auto lowest = static_cast<int>(std::min<rlim_t>(limit.rlim_cur, 1024) / 4 * 3);
  const int high = descriptor < lowest ? ::fcntl(descriptor, F_DUPFD_CLOEXEC, lowest) : -1;
  if (high < 0) return descriptor;
  ::close(descriptor);
  return high;
}

}  // namespace

void throw_file_error(std::string_view action, const fs::path& path, int error_number) {
  throw FileError(fmt::format("cannot {} {}: {}", action, path.string(),
                              std::generic_category().message(error_number)),
                  error_number);
}

File::File(fs::path path, int flags) : path_(std::move(path)), access_(flags & O_ACCMODE) {
  const int opened = ::open(path_.c_str(), flags | kAlwaysOpenWith, 0666);
  if (opened < 0) throw_file_error((flags & O_CREAT) != 0 ? "create" : "open", path_, errno);
  if ((flags & O_EXCL) == 0) {
    take(opened);
    return;
  }
  // Another thread may have closed the descriptor already, so the name says which file is ours.
  struct stat status {};
  if (::lstat(path_.c_str(), &status) != 0 && ::fstat(opened, &status) != 0) {
    throw_file_error("create", path_, errno);
  }
  identity_ = {status.st_dev, status.st_ino};
  descriptor_ = leads_here(opened) ? to_high_number(opened) : opened;
}

File& File::operator=(File&& other) noexcept {
  std::swap(path_, other.path_);
  std::swap(access_, other.access_);
  std::swap(identity_, other.identity_);
  descriptor_ = other.descriptor_.exchange(descriptor_);
  return *this;
}

File File::create(const fs::path& path) { return {path, O_RDWR | O_CREAT | O_EXCL}; }

File File::adopt(fs::path name, int descriptor) {
  File file;
  file.path_ = std::move(name);
  file.take(descriptor);
  return file;
}

void File::take(int descriptor) {
  struct stat status {};
  if (::fstat(descriptor, &status) != 0) throw_file_error("inspect", path_, errno);
  identity_ = {status.st_dev, status.st_ino};
  descriptor_ = to_high_number(descriptor);
}

bool File::leads_here(int descriptor) const noexcept {
  struct stat status {};
  return ::fstat(descriptor, &status) == 0 && identity_ == std::pair(status.st_dev, status.st_ino);
}

int File::descriptor() const {
  const int known = descriptor_;
  return known < 0 || leads_here(known) ? known : reopen(known);
}

int File::reopen(int lost) const {
  // Whatever else has the name by now is not even opened.
  struct stat status {};
  if (::stat(path_.c_str(), &status) != 0 || identity_ != std::pair(status.st_dev, status.st_ino)) {
    throw Error(fmt::format("{} has been deleted or moved", path_.string()));
  }
  const int opened = ::open(path_.c_str(), access_ | kAlwaysOpenWith);
  if (opened < 0) throw_file_error("open", path_, errno);
  if (!leads_here(opened)) throw_file_error("open", path_, EBADF);
  const int high = to_high_number(opened);
  if (descriptor_.compare_exchange_strong(lost, high)) return high;
  ::close(high);  // Another thread was quicker.
  return lost;
}

std::size_t File::size() const {
  struct stat status {};
  if (::fstat(descriptor(), &status) != 0) throw_file_error("inspect", path_, errno);
  return static_cast<std::size_t>(status.st_size);
}

bool File::is_deleted() const {
  if (!has_descriptor()) return descriptor_ >= 0 && !path_exists(path_);
  struct stat status {};
  return ::fstat(descriptor_, &status) == 0 && status.st_nlink == 0;
}

std::size_t File::read_at(std::size_t offset, void* data, std::size_t size) const {
  std::size_t done = 0;
  while (done < size) {
    const ssize_t count = ::pread(descriptor(), static_cast<char*>(data) + done, size - done,
                                  static_cast<off_t>(offset + done));
    if (count == 0) break;
    if (count < 0 && errno != EINTR) throw_file_error("read", path_, errno);
    if (count > 0) done += static_cast<std::size_t>(count);
  }
  return done;
}

void File::write_at(std::size_t offset, const void* data, std::size_t size) const {
  for (std::size_t done = 0; done < size;) {
    const ssize_t count = ::pwrite(descriptor(), static_cast<const char*>(data) + done, size - done,
                                   static_cast<off_t>(offset + done));
    if (count < 0 && errno != EINTR) throw_file_error("write", path_, errno);
    if (count > 0) done += static_cast<std::size_t>(count);
  }
}

std::shared_ptr<const char> File::map(std::size_t size) const {
  const std::size_t length = std::max<std::size_t>(size, 1);
  void* data = ::mmap(nullptr, length, PROT_READ, MAP_PRIVATE, descriptor(), 0);
  if (data == MAP_FAILED) throw_file_error("map memory for", path_, errno);
  return {static_cast<char*>(data), [length](char* start) { ::munmap(start, length); }};
}

void File::close() noexcept {
  if (const int known = descriptor_.exchange(-1); known >= 0 && leads_here(known)) ::close(known);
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
