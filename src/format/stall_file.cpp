#include "format/stall_file.hpp"

#include <fcntl.h>
#include <fmt/format.h>

#include <cstring>

#include "base/text.hpp"
#include "format/file_header.hpp"
#include "format/layout.hpp"

namespace stepscope::format {
namespace {

constexpr std::size_t kSlotWords = kStallSlotBytes / sizeof(Word);
constexpr std::size_t kTextRoom = kStallSlotBytes - sizeof(StallHead);

// Among the groups' lines, which begin with a number.
constexpr std::string_view kWorksWord = "works";
constexpr std::string_view kWorkedWord = "worked";

std::size_t slot_offset(std::uint64_t number) {
  return sizeof(FileHeader) + number % 2 * kStallSlotBytes;
}

std::size_t words_of(const StallHead& head) {
  const std::size_t bytes = sizeof head + head.stack_bytes + head.group_bytes;
  return (bytes + sizeof(Word) - 1) / sizeof(Word);
}

std::uint32_t checksum_of(std::span<Word> slot) {
  slot[0] &= ~Word{UINT32_MAX};
  return checksum(Kind{}, slot);
}

void add_line(std::string& text, std::string_view line, std::size_t room) {
  const std::string safe = printable(line);
  if (text.size() + safe.size() < room) text.append(safe).push_back('\n');
}

std::vector<std::string_view> lines_of(std::string_view text) {
  auto lines = split(text, '\n');
  lines.pop_back();
  return lines;
}

std::optional<StoredStall> read_slot(const File& file, std::uint64_t number) {
  std::vector<Word> slot(kSlotWords);
  file.read_at(slot_offset(number), slot.data(), kStallSlotBytes);
  StallHead head{};
  std::memcpy(&head, slot.data(), sizeof head);
  if (std::size_t{head.stack_bytes} + head.group_bytes > kTextRoom ||
      head.checksum != checksum_of(std::span(slot).first(words_of(head))) ||
      !is_time_of_day(head.moved_ns) || !is_time_of_day(head.taken_ns) ||
      head.taken_ns <= head.moved_ns) {
    return std::nullopt;
  }
  const char* text = reinterpret_cast<const char*>(slot.data()) + sizeof head;
  const auto stacks = lines_of({text, head.stack_bytes});
  Stall stall{head.taken_ns - head.moved_ns,
              (head.flags & kWaiting) != 0,
              {stacks.begin(), stacks.end()},
              {}};
  StallWork work;
  for (const std::string_view line : lines_of({text + head.stack_bytes, head.group_bytes})) {
    const std::size_t space = std::min(line.find(' '), line.size());
    const std::string_view word = line.substr(0, space);
    const std::string_view rest = trim(line.substr(space));
    if (const auto count = parse_integer(word)) {
      stall.groups.push_back({std::string(rest), *count});
    } else if (word == kWorksWord || word == kWorkedWord) {
      work = {std::clamp(parse_integer(rest).value_or(0), head.moved_ns, head.taken_ns),
              word == kWorksWord};
    }
  }
  return StoredStall{head.step, head.moved_ns, std::move(stall), work};
}

}  // namespace

void write_stall(const File& file, std::uint64_t number, const StoredStall& stored) {
  const Stall& stall = stored.stall;
  std::string groups;
  if (const auto [last_ns, goes_on] = stored.work; last_ns > 0)
    groups = fmt::format("{} {}\n", goes_on ? kWorksWord : kWorkedWord, last_ns);
  for (const auto& [name, count] : stall.groups) {
    add_line(groups, fmt::format("{} {}", count, name), kTextRoom / 4);
  }
  std::string stacks;
  for (const std::string& line : stall.stacks) add_line(stacks, line, kTextRoom - groups.size());

  const StallHead head{0,
                       stall.waiting ? std::uint32_t{kWaiting} : 0,
                       static_cast<std::uint32_t>(stacks.size()),
                       static_cast<std::uint32_t>(groups.size()),
                       stored.step,
                       stored.moved_ns,
                       stored.moved_ns + stall.idle_ns};
  std::vector<Word> slot(words_of(head));
  std::memcpy(slot.data(), &head, sizeof head);
  (stacks + groups).copy(reinterpret_cast<char*>(slot.data()) + sizeof head, kTextRoom);
  const std::uint32_t sum = checksum_of(slot);
  slot[0] |= sum;
  const FileHeader header{kStallMagic, kVersion, 0, 0};
  file.write_at(0, &header, sizeof header);
  file.write_at(slot_offset(number), slot.data(), slot.size() * sizeof(Word));
}

std::optional<StoredStall> read_stall(const fs::path& attempt_dir) {
  try {
    const File file(attempt_dir / kStallFile, O_RDONLY);
    if (!read_header(file, kStallMagic)) return std::nullopt;
    const auto taken = [](const std::optional<StoredStall>& stored) {
      return stored ? stored->moved_ns + stored->stall.idle_ns : 0;
    };
    return std::ranges::max(read_slot(file, 0), read_slot(file, 1), {}, taken);
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace stepscope::format
