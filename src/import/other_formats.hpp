// Formats that no importer reads, but that people take for a trace or that hold one.
#pragma once

#include <string_view>

#include "import/importer.hpp"

namespace stepscope {

// The message names the format, and says how to get a trace from it.
class OtherFormat : public NotATrace {
 public:
  using NotATrace::NotATrace;
};

// Throws OtherFormat if the file's first bytes, after gzip, are those of a known one.
void refuse_other_format(const fs::path& path, std::string_view head);

// Whether the name is that of an archive, or of a profile in another format.
bool is_named_as_other_format(const fs::path& path);

}  // namespace stepscope
