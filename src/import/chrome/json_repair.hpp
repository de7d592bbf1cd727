#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace stepscope {

struct Repaired {
  enum class Status { kWhole, kCutShort, kMalformed, kTooDeep };

  Status status;
  std::size_t length;  // of the value in the text, or the offset at which the trouble is
  std::uint64_t repairs;
};

// Space, or the zeros that a file system leaves where a killed job had not yet written.
bool is_json_filler(char c);

// Appends the value that `text` begins with to `strict`, as strict JSON in valid UTF-8, and leaves
// `strict` alone unless that succeeds. Only what follows a string or a number shows that it is
// whole. This is the slow path, for the text that simdjson refuses.
Repaired repair_json(std::string_view text, std::string& strict);

}  // namespace stepscope
