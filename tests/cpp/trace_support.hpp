#pragma once

#include <fstream>
#include <string>
#include <string_view>

#include "base/output_file.hpp"
#include "support.hpp"

namespace stepscope::test {

inline std::string contents_of(const fs::path& path) {
  std::ifstream stream(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(stream), {}};
}

// A file that holds `bytes` for as long as this lives.
class TextFile {
 public:
  explicit TextFile(std::string_view bytes) { std::ofstream(path(), std::ios::binary) << bytes; }

  fs::path path() const { return dir_.path() / "trace.json"; }

 private:
  TempDir dir_;
};

inline std::string gzipped(std::string_view text) {
  const TempDir dir;
  write_file(dir.path() / "text.gz", [&](Output& output) { output.write(text); });
  return contents_of(dir.path() / "text.gz");
}

}  // namespace stepscope::test
