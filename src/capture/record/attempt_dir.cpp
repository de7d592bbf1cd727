#include "capture/record/attempt_dir.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "format/layout.hpp"
#include "format/records.hpp"
#include "stepscope/error.hpp"

namespace stepscope {
namespace {

// In a folder that others can write to, such a link could lead our files anywhere.
void refuse_strangers_link(const fs::path& path) {
  struct stat status {};
  if (::lstat(path.c_str(), &status) != 0 || !S_ISLNK(status.st_mode) ||
      status.st_uid == ::geteuid() || status.st_uid == 0)
    return;
  throw Error(fmt::format("{} is a symbolic link that belongs to another user", path.string()));
}

// False if the name is taken.
bool make_folder(const fs::path& path) {
  if (::mkdir(path.c_str(), 0777) == 0) return true;
  if (errno != EEXIST) throw_file_error("create", path, errno);
  refuse_strangers_link(path);
  return false;
}

// The lock file gets its name only once it is locked, so an attempt without one is being born.
File announce_life(const fs::path& attempt_dir) {
  File file = File::create(attempt_dir / "starting");
  format::try_lock(file);
  const fs::path name = attempt_dir / format::kAliveFile;
  if (::rename(file.path().c_str(), name.c_str()) != 0) throw_file_error("create", name, errno);
  return file;
}

bool is_in_use(const fs::path& attempt_dir) {
  if (path_exists(attempt_dir / format::kAliveFile)) {
    return format::is_alive(attempt_dir).value_or(false);
  }
  return !path_exists(attempt_dir / format::kEventsFile);
}

}  // namespace

void create_run_dir(const fs::path& run_dir) {
  // The folders further up are the user's own choice.
  const fs::path folder = run_dir.has_filename() ? run_dir : run_dir.parent_path();
  refuse_strangers_link(folder);
  if (folder.parent_path().filename() == format::kDefaultParent)
    refuse_strangers_link(folder.parent_path());
  std::error_code error;
  fs::create_directories(run_dir, error);
  if (error) throw_file_error("create", run_dir, error.value());
  if (::faccessat(AT_FDCWD, run_dir.c_str(), W_OK | X_OK, AT_EACCESS) != 0) {
    throw_file_error("write to", run_dir, errno);
  }
  // The marker's time says which run is the latest.
  const fs::path marker = run_dir / format::kMarkerFile;
  if (::utimensat(AT_FDCWD, marker.c_str(), nullptr, AT_SYMLINK_NOFOLLOW) == 0) return;
  File file;
  try {
    file = File::create(marker);
  } catch (const Error&) {
    if (path_exists(marker)) return;  // Another rank was quicker.
    throw;
  }
  const std::string text = fmt::format("{}{}\n", format::kMarkerText, format::kVersion);
  file.write_at(0, text.data(), text.size());
}

AttemptDir claim_attempt(const fs::path& run_dir, std::optional<int> rank) {
  for (int candidate = rank.value_or(0);; ++candidate) {
    const fs::path rank_dir = format::numbered_path(run_dir, format::kRankPrefix, candidate);
    make_folder(rank_dir);
    const auto earlier = format::list_numbered(rank_dir, format::kAttemptPrefix);
    if (!rank && !earlier.empty() && is_in_use(earlier.back().path)) continue;
    for (int attempt = earlier.empty() ? 0 : earlier.back().number + 1;; ++attempt) {
      const fs::path dir = format::numbered_path(rank_dir, format::kAttemptPrefix, attempt);
      if (make_folder(dir)) return {candidate, dir, announce_life(dir)};
      if (!rank) break;
    }
  }
}

}  // namespace stepscope
