// The input is a run directory in pieces, as seeds.py packs it. Each piece is
//
//   \n@@RANK ATTEMPT FILE OFFSET\nBYTES
//
// What lies between a file's pieces is zero, so that inputs hold only the bytes that matter.
// A piece begins at a whole word.
#include <cctype>
#include <cstdint>
#include <cstring>
#include <ctime>
#include <map>
#include <random>
#include <sstream>

#include "format/layout.hpp"
#include "format/records.hpp"
#include "fuzzing.hpp"
#include "output/html/diff_page.hpp"
#include "output/json/diff_json.hpp"
#include "output/json/status_json.hpp"
#include "output/text/diff_text.hpp"
#include "output/text/status_text.hpp"

namespace stepscope::fuzz {
namespace {

constexpr std::string_view kPieceStart = "\n@@";

using format::Word;
using Files = std::map<fs::path, std::string>;

bool is_plain_name(std::string_view name) {
  return !name.starts_with('.') && std::ranges::all_of(name, [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '.' || c == '-' || c == '_';
  });
}

void add_piece(std::string_view piece, Files& files) {
  constexpr std::size_t kLargestOffset = 1 << 17;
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
  Files files;
  for (std::size_t at = input.find(kPieceStart); at != std::string_view::npos;) {
    const std::size_t start = at + kPieceStart.size();
    at = input.find(kPieceStart, start);
    add_piece(input.substr(start, at - start), files);
  }
  return files;
}

bool has_magic(std::string_view bytes, const format::Magic& magic) {
  return bytes.starts_with(std::string_view(magic.data(), magic.size()));
}

// Zeros stand for what lies beyond the end.
std::vector<Word> words_at(const std::string& bytes, std::size_t at, std::size_t count) {
  std::vector<Word> words(count);
  bytes.copy(reinterpret_cast<char*>(words.data()), count * sizeof(Word), at);
  return words;
}

// These two give each record the checksum that fits it, or no change to one would get past the
// reader. A checksum of zero stays wrong.
void mend_records(std::string& bytes) {
  format::RecordHeader header{};
  for (std::size_t at = sizeof(format::FileHeader); at + sizeof header <= bytes.size();
       at += sizeof header + header.words * sizeof(Word)) {
    std::memcpy(&header, &bytes[at], sizeof header);
    if (header.checksum == 0) return;
    header.checksum =
        format::checksum(header.kind, words_at(bytes, at + sizeof header, header.words));
    std::memcpy(&bytes[at], &header, sizeof header);
  }
}

void mend_stalls(std::string& bytes) {
  format::StallHead head{};
  for (std::size_t at = sizeof(format::FileHeader); at + sizeof head <= bytes.size();
       at += format::kStallSlotBytes) {
    std::memcpy(&head, &bytes[at], sizeof head);
    const std::size_t size = sizeof head + head.stack_bytes + head.group_bytes;
    if (head.checksum == 0 || size > format::kStallSlotBytes) continue;
    std::vector<Word> slot = words_at(bytes, at, (size + sizeof(Word) - 1) / sizeof(Word));
    slot[0] &= ~Word{UINT32_MAX};
    head.checksum = format::checksum(format::Kind{}, slot);
    std::memcpy(&bytes[at], &head, sizeof head);
  }
}

void show_status_and_diff(const fs::path& run) {
  Output nowhere([](std::string_view) {});
  TextLayout layout(nowhere, {});
  try {
    const Report status = read_status(find_sources({run}), {.exactly = kSecond});
    if (status.missing_ranks.size() > kMostMissingRanks) return;
    require_strict_json([&](Output& output) { write_json_status(status, false, output); });
    write_text_status(status, 1, layout);
    const Diff diff = compare({run, status.ranks.back().source}, {.threads = 1});
    require_strict_json([&](Output& output) { write_json_diff(diff, output); });
    write_text_diff(diff, 0, layout);
    html::write_diff_page(diff, nowhere);
  } catch (const Error&) {
    return;
  }
}

// Most changes to bytes shift all later records out of place. This one keeps them.
void change_a_word(std::span<std::uint8_t> input, std::minstd_rand& random) {
  const std::string_view text(reinterpret_cast<const char*>(input.data()), input.size());
  const std::size_t near = random() % text.size();
  const std::size_t piece = text.rfind(kPieceStart, near);
  if (piece == std::string_view::npos) return;
  const std::size_t body = text.find('\n', piece + 1) + 1;
  const std::size_t at = near - (near - body) % sizeof(Word);
  if (near < body || at + sizeof(Word) > text.size()) return;

  Word word = 0;
  std::memcpy(&word, &input[at], sizeof word);
  const Word bit = Word{1} << random() % 64;
  const std::array choices = {
      word ^ bit,     word | (bit - 1), word & ~(bit - 1),          bit - 1,
      ~word,          Word{0},          std::bit_cast<Word>(1e300), std::bit_cast<Word>(-1e-300),
      Word{INT64_MAX}};
  std::memcpy(&input[at], &choices.at(random() % choices.size()), sizeof word);
}

}  // namespace
}  // namespace stepscope::fuzz

// A reader waits for the next heartbeat of another host, which never comes here.
extern "C" int nanosleep(const timespec* /*duration*/, timespec* /*rest*/) { return 0; }

// NOLINTBEGIN(readability-identifier-naming)
extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size,
                                               std::size_t room, unsigned seed) {
  std::minstd_rand random(seed);
  if (size == 0 || random() % 4 == 0) return LLVMFuzzerMutate(data, size, room);
  stepscope::fuzz::change_a_word({data, size}, random);
  return size;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace stepscope;
  const fs::path run = fuzz::empty_folder();
  for (auto& [path, bytes] : fuzz::unpack({reinterpret_cast<const char*>(data), size})) {
    if (fuzz::has_magic(bytes, format::kStepLogMagic) ||
        fuzz::has_magic(bytes, format::kSpillMagic)) {
      fuzz::mend_records(bytes);
    }
    if (fuzz::has_magic(bytes, format::kStallMagic)) fuzz::mend_stalls(bytes);
    fs::create_directories(run / path.parent_path());
    fuzz::write_bytes(run / path, bytes);
  }
  fuzz::report_in_every_form(run);
  fuzz::show_status_and_diff(run);
  return 0;
}
// NOLINTEND(readability-identifier-naming)
