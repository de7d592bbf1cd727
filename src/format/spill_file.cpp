#include "format/spill_file.hpp"

#include <fcntl.h>

#include <cstring>

#include "base/secrets.hpp"
#include "format/file_header.hpp"

namespace stepscope::format {
namespace {

constexpr std::size_t kOpsInARecord = 16'384;

// Returns false if it makes no sense.
bool apply_spilled(SpillKind kind, std::span<const Word> payload,
                   std::map<std::uint32_t, SpilledThread>& threads) {
  const auto head = std::bit_cast<SpillHead>(payload.front());
  const std::span<const std::byte> bytes = std::as_bytes(payload.subspan(1));
  SpilledThread& thread = threads[head.thread];
  if (kind == SpillKind::kText) {
    if (head.first != thread.texts.size()) return false;
    const auto* text = reinterpret_cast<const char*>(bytes.data());
    thread.texts.emplace_back(text, ::strnlen(text, bytes.size()));
  } else if (kind == SpillKind::kOps && bytes.size() >= sizeof(SpilledOp)) {
    if (head.first > thread.ops.size()) return false;
    const std::size_t count = bytes.size() / sizeof(SpilledOp);
    thread.ops.resize(std::max(thread.ops.size(), head.first + count));
    std::memcpy(&thread.ops[head.first], bytes.data(), count * sizeof(SpilledOp));
  }
  return true;
}

}  // namespace

SpillWriter::SpillWriter(const fs::path& path) : file_(File::create(path)) {
  const FileHeader header{kSpillMagic, kVersion, 0, 0};
  file_.write_at(0, &header, sizeof header);
}

void SpillWriter::write_texts(std::uint32_t thread, std::size_t first,
                              std::span<const std::string> texts) {
  for (const std::string& given : texts) {
    const std::string text = name_without_secrets(given);
    write(SpillKind::kText, {thread, static_cast<std::uint32_t>(first++)},
          std::as_bytes(std::span(text).first(std::min(text.size(), kMaxTextBytes))));
  }
}

void SpillWriter::write_ops(std::uint32_t thread, std::size_t first,
                            std::span<const SpilledOp> ops) {
  for (std::size_t done = 0; done < ops.size(); done += kOpsInARecord) {
    write(SpillKind::kOps, {thread, static_cast<std::uint32_t>(first + done)},
          std::as_bytes(ops.subspan(done, std::min(ops.size() - done, kOpsInARecord))));
  }
}

void SpillWriter::write(SpillKind kind, SpillHead head, std::span<const std::byte> bytes) {
  words_.assign(2 + (bytes.size() + sizeof(Word) - 1) / sizeof(Word), 0);
  words_[1] = std::bit_cast<Word>(head);
  std::ranges::copy(bytes, reinterpret_cast<std::byte*>(words_.data() + 2));
  const auto payload = std::span(words_).subspan(1);
  const auto as_record = static_cast<Kind>(kind);
  words_[0] = std::bit_cast<Word>(RecordHeader{
      as_record, static_cast<std::uint16_t>(payload.size()), checksum(as_record, payload)});
  file_.write_at(size_, words_.data(), words_.size() * sizeof(Word));
  size_ += words_.size() * sizeof(Word);
}

std::map<std::uint32_t, SpilledThread> read_spill(const fs::path& path) {
  std::map<std::uint32_t, SpilledThread> threads;
  try {
    const File file(path, O_RDONLY);
    if (!read_header(file, kSpillMagic)) return threads;
    RecordHeader header{};
    std::vector<Word> payload;
    for (std::size_t at = sizeof(FileHeader);
         file.read_at(at, &header, sizeof header) == sizeof header;
         at += sizeof header + payload.size() * sizeof(Word)) {
      payload.assign(header.words, 0);
      file.read_at(at + sizeof header, payload.data(), payload.size() * sizeof(Word));
      if (payload.empty() || header.checksum != checksum(header.kind, payload) ||
          !apply_spilled(static_cast<SpillKind>(header.kind), payload, threads)) {
        break;
      }
    }
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a live job deletes it at any moment
  }
  for (auto& entry : threads) {
    std::erase_if(entry.second.ops, [&](const SpilledOp& op) {
      return op.name >= entry.second.texts.size() || op.start_ns <= 0 ||
             (op.end_ns != 0 && op.end_ns < op.start_ns);
    });
  }
  return threads;
}

}  // namespace stepscope::format
