#pragma once

#include <optional>

#include "base/files.hpp"

namespace stepscope::cli {

// The folder with the sitecustomize.py of the Python package that came in this program's wheel.
inline std::optional<fs::path> find_startup_dir() {
  std::error_code error;
  const fs::path prefix = fs::read_symlink("/proc/self/exe", error).parent_path().parent_path();
  std::vector<fs::path> sites = {prefix};  // pip install --target
  for (const char* lib : {"lib", "lib64"}) {
    for (const fs::path& python : list_folder(prefix / lib)) {
      if (!python.filename().string().starts_with("python3")) continue;
      sites.push_back(python / "site-packages");
      sites.push_back(python / "dist-packages");
    }
  }
  for (const fs::path& site : sites) {
    fs::path startup = site / "stepscope" / "_startup";
    if (path_exists(startup / "sitecustomize.py")) return startup;
  }
  return std::nullopt;
}

}  // namespace stepscope::cli
