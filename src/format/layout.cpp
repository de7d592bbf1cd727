#include "format/layout.hpp"

#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>
#include <cerrno>

#include "base/text.hpp"
#include "stepscope/error.hpp"

namespace stepscope::format {
namespace {

// Locks of the open-file kind, unlike the older POSIX ones, are seen by a reader in the same
// process and survive its closing the file.
struct flock whole_file() {
  struct flock lock {};
  lock.l_type = F_WRLCK;
  lock.l_whence = SEEK_SET;
  return lock;
}

}  // namespace

fs::path numbered_path(const fs::path& folder, std::string_view prefix, int number) {
  return folder / fmt::format("{}{}", prefix, number);
}

fs::path window_path(const fs::path& attempt_dir, std::uint32_t number) {
  return attempt_dir / fmt::format("window.{}.json.gz", number);
}

std::optional<int> path_number(const fs::path& path, std::string_view prefix) {
  const std::string name = path.filename();
  if (!name.starts_with(prefix)) return std::nullopt;
  const std::string_view digits = std::string_view(name).substr(prefix.size());
  const auto number = parse_integer<int>(digits);
  if (!number || *number < 0 || std::to_string(*number) != digits) return std::nullopt;
  return number;
}

std::vector<NumberedPath> list_numbered(const fs::path& folder, std::string_view prefix) {
  std::vector<NumberedPath> found;
  for (fs::path& path : list_folder(folder)) {
    if (const auto number = path_number(path, prefix)) found.push_back({*number, std::move(path)});
  }
  std::ranges::sort(found, {}, &NumberedPath::number);
  return found;
}

bool try_lock(const File& file) {
  struct flock lock = whole_file();
  return ::fcntl(file.descriptor(), F_OFD_SETLK, &lock) == 0 ||
         (errno != EAGAIN && errno != EACCES);
}

std::optional<bool> is_alive(const fs::path& attempt_dir) {
  if (!path_exists(attempt_dir / kAliveFile)) return false;
  try {
    const File file(attempt_dir / kAliveFile, O_RDONLY);
    struct flock lock = whole_file();
    if (::fcntl(file.descriptor(), F_OFD_GETLK, &lock) != 0) return std::nullopt;
    return lock.l_type != F_UNLCK;
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace stepscope::format
