#pragma once

#include <optional>
#include <string>

#include "base/files.hpp"

namespace stepscope {

// The commit that is checked out in or above `folder`. Reads git's files and starts no process.
std::optional<std::string> git_commit(fs::path folder);

}  // namespace stepscope
