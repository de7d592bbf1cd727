// The input is a run directory in pieces, as seeds.py packs it. Each piece is
//
//   \n@@RANK ATTEMPT FILE OFFSET\nBYTES
//
// What lies between a file's pieces is zero, so that inputs hold only the bytes that matter.
#include <cctype>
#include <cstdint>
#include <cstring>
#include <map>
#include <sstream>

#include "format/layout.hpp"
#include "format/records.hpp"
#include "fuzzing.hpp"

namespace stepscope::fuzz {
namespace {

using Files = std::map<fs::path, std::string>;

bool is_plain_name(std::string_view name) {
  return !name.starts_with('.') && std::ranges::all_of(name, [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '.' || c == '-' || c == '_';
  });
}

void add_piece(std::string_view piece, Files& files) {
  constexpr std::size_t kLargestOffset = 1 << 16;
  constexpr unsigned kMostFolders = 8;
  const std::size_t line_end = piece.find('\n');
  if (line_end == std::string_view::npos) return;
  std::istringstream line(std::string(piece.substr(0, line_end)));
  unsigned rank = 0;
  unsigned attempt = 0;
  std::string name;
  std::size_t offset = 0;
  if (!(line >> rank >> attempt >> name >> offset) || !is_plain_name(name)) return;
  if (offset > kLargestOffset || rank >= kMostFolders || attempt >= kMostFolders) return;

  const fs::path rank_dir = format::numbered_path("", format::kRankPrefix, static_cast<int>(rank));
  std::string& bytes =
      files[format::numbered_path(rank_dir, format::kAttemptPrefix, static_cast<int>(attempt)) /
            name];
  const std::string_view added = piece.substr(line_end + 1);
  bytes.resize(std::max(bytes.size(), offset + added.size()));
  bytes.replace(offset, added.size(), added);
}

Files unpack(std::string_view input) {
  constexpr std::string_view kPieceStart = "\n@@";
  Files files;
  for (std::size_t at = input.find(kPieceStart); at != std::string_view::npos;) {
    const std::size_t start = at + kPieceStart.size();
    at = input.find(kPieceStart, start);
    add_piece(input.substr(start, at - start), files);
  }
  return files;
}

// Gives each record of a step log the checksum that fits it, or no change to one would get past
// the reader. A checksum of zero stays wrong.
void mend_checksums(std::string& bytes) {
  using format::Word;
  if (!bytes.starts_with(std::string_view(format::kStepLogMagic.data(), sizeof(format::Magic)))) {
    return;
  }
  format::RecordHeader header{};
  std::vector<Word> payload;
  for (std::size_t at = sizeof(format::FileHeader); at + sizeof header <= bytes.size();) {
    std::memcpy(&header, &bytes[at], sizeof header);
    const std::size_t end = at + sizeof header + header.words * sizeof(Word);
    if (end > bytes.size() || header.checksum == 0) return;
    payload.resize(header.words);
    std::copy(&bytes[at + sizeof header], &bytes[end], reinterpret_cast<char*>(payload.data()));
    header.checksum = format::checksum(header.kind, payload);
    std::memcpy(&bytes[at], &header, sizeof header);
    at = end;
  }
}

}  // namespace
}  // namespace stepscope::fuzz

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace stepscope::fuzz;
  const auto run = empty_folder();
  for (auto& [path, bytes] : unpack({reinterpret_cast<const char*>(data), size})) {
    mend_checksums(bytes);
    std::filesystem::create_directories(run / path.parent_path());
    write_bytes(run / path, bytes);
  }
  report_in_every_form(run);
  return 0;
}
