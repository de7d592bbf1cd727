#pragma once

#include "base/files.hpp"
#include "format/records.hpp"
#include "stepscope/error.hpp"

namespace stepscope::format {

// The run is sound, but a later stepscope wrote it.
class NewerFormat : public Error {
 public:
  NewerFormat(const fs::path& path, std::uint32_t version)
      : Error(path.string() + " has format version " + std::to_string(version) +
              ", and this stepscope reads up to version " + std::to_string(kVersion) +
              ". Upgrade stepscope to open it.") {}
};

// Nothing if the writer had not yet filled the header in. Throws Error for a foreign file.
inline std::optional<FileHeader> read_header(const File& file, const Magic& magic) {
  FileHeader header{};
  const bool whole = file.read_at(0, &header, sizeof header) == sizeof header;
  if (header.magic == Magic{}) return std::nullopt;
  if (!whole || header.magic != magic) throw Error(file.path().string() + " is damaged");
  if (header.version > kVersion) throw NewerFormat(file.path(), header.version);
  return header;
}

}  // namespace stepscope::format
