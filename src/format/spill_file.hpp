// A spill file, for its writer and its reader: the operators of a window that is not saved yet.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "base/files.hpp"
#include "format/records.hpp"

namespace stepscope::format {

// Failures throw Error.
class SpillWriter {
 public:
  explicit SpillWriter(const fs::path& path);

  // `first` numbers the first of these among its thread's. Operators may be written again.
  void write_texts(std::uint32_t thread, std::size_t first, std::span<const std::string> texts);
  void write_ops(std::uint32_t thread, std::size_t first, std::span<const SpilledOp> ops);

 private:
  void write(SpillKind kind, SpillHead head, std::span<const std::byte> bytes);

  File file_;
  std::size_t size_ = sizeof(FileHeader);
  std::vector<Word> words_;
};

struct SpilledThread {
  std::vector<std::string> texts;
  std::vector<SpilledOp> ops;  // by their start; each names one of the texts
};

// By thread id, as far as it is whole.
std::map<std::uint32_t, SpilledThread> read_spill(const fs::path& path);

}  // namespace stepscope::format
