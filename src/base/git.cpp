#include "base/git.hpp"

#include "base/text.hpp"

namespace stepscope {
namespace {

std::string read_trimmed(const fs::path& path) {
  return std::string(trim(read_small_file(path).value_or("")));
}

std::string resolve_head(fs::path git_dir) {
  constexpr std::string_view kLink = "gitdir: ";  // worktrees and submodules
  if (const std::string link = read_trimmed(git_dir); link.starts_with(kLink)) {
    git_dir = git_dir.parent_path() / link.substr(kLink.size());
  }
  constexpr std::string_view kRef = "ref: ";
  std::string head = read_trimmed(git_dir / "HEAD");
  if (!head.starts_with(kRef)) return head;

  const std::string ref = head.substr(kRef.size());
  const fs::path common = git_dir / read_trimmed(git_dir / "commondir");
  if (std::string loose = read_trimmed(common / ref); !loose.empty()) return loose;
  const std::string packed = read_trimmed(common / "packed-refs");
  for (const std::string_view line : split(packed, '\n')) {
    if (line.ends_with(" " + ref)) return std::string(line.substr(0, line.find(' ')));
  }
  return {};
}

}  // namespace

std::optional<std::string> git_commit(fs::path folder) {
  while (!path_exists(folder / ".git")) {
    if (!folder.has_relative_path()) return std::nullopt;
    folder = folder.parent_path();
  }
  std::string commit = resolve_head(folder / ".git");
  if (commit.size() < 40 || commit.find_first_not_of("0123456789abcdef") != std::string::npos) {
    return std::nullopt;
  }
  return commit;
}

}  // namespace stepscope
