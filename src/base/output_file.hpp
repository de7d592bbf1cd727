#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <optional>

#include "base/files.hpp"
#include "base/output.hpp"

namespace stepscope {

using Content = std::function<void(Output&)>;

enum class IfExists { kRenameIt, kReplaceIt };

// Writes a file that appears whole or not at all, compressed if its name ends in .gz. A file that
// has the name already is first renamed with a number, which is returned. Throws Error.
std::optional<fs::path> write_file(const fs::path& path, const Content& content,
                                   IfExists if_exists = IfExists::kRenameIt);

// trace.json.gz with "rank3" is trace.rank3.json.gz.
fs::path with_infix(const fs::path& path, std::string_view infix);

// A file without a name: it is gone with this object, or with the process. Failures throw Error.
class ScratchFile {
 public:
  // Takes over a file, and deletes its name.
  explicit ScratchFile(const fs::path& path);

  // Compressed, in the system's folder for temporary files.
  explicit ScratchFile(const Content& content);

  // Opens it, in this process. Ask for each use: it changes if the script closes its descriptors.
  fs::path path() const;

 private:
  struct State {
    std::mutex mutex;
    File file;
    std::size_t size = 0;
    std::shared_ptr<const char>
        bytes;  // from which the file is made again if its descriptor is lost
  };

  void keep(File file);

  std::unique_ptr<State> state_ = std::make_unique<State>();
};

}  // namespace stepscope
