#pragma once

#include <optional>
#include <string>

#include "base/files.hpp"

namespace stepscope {

// An event file that is made with its first record. It never continues an earlier one: what a
// crash left at the end of that would hide all that follows.
class EventFile {
 public:
  explicit EventFile(fs::path dir) : dir_(std::move(dir)) {}

  // Appends whole records. If it throws Error, the same may be offered again, with more.
  void append(std::string_view records);

 private:
  void create();

  fs::path dir_;
  std::optional<File> file_;
  std::size_t size_ = 0;
};

}  // namespace stepscope
