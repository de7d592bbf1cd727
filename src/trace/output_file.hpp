#pragma once

#include <functional>
#include <optional>

#include "base/files.hpp"
#include "base/output.hpp"

namespace stepscope {

// Writes a file that appears whole or not at all, compressed if its name ends in .gz. A file that
// has the name already is first renamed with a number, which is returned. Throws Error.
std::optional<fs::path> write_file(const fs::path& path,
                                   const std::function<void(Output&)>& content);

}  // namespace stepscope
