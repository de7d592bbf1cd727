#include "format/capture_files.hpp"

#include <fmt/format.h>

#include "base/text.hpp"
#include "format/layout.hpp"
#include "format/records.hpp"

namespace stepscope::format {
namespace {

constexpr auto kReplyWords =
    std::to_array<std::string_view>({"accepted", "late", "failed", "saved"});

// Both files have three lines. Most of the time there is none, and an exception would cost more
// than the question.
std::optional<std::array<std::string, 3>> read_fields(const fs::path& path) {
  if (!path_exists(path)) return std::nullopt;
  const std::string text = read_small_file(path).value_or("");
  const auto lines = split(text, '\n');
  if (lines.size() != 4) return std::nullopt;
  return std::array{std::string(lines[0]), std::string(lines[1]), std::string(lines[2])};
}

}  // namespace

void write_request(const fs::path& attempt_dir, const CaptureRequest& request) {
  replace_small_file(attempt_dir / kCaptureFile,
                     fmt::format("{}\n{}\n{}\n", request.id, request.first_step, request.count));
}

std::optional<CaptureRequest> read_request(const fs::path& attempt_dir) {
  const auto fields = read_fields(attempt_dir / kCaptureFile);
  if (!fields) return std::nullopt;
  const auto id = parse_integer(fields->at(0));
  const std::int64_t first = parse_integer(fields->at(1)).value_or(-1);
  const std::int64_t count = parse_integer(fields->at(2)).value_or(0);
  if (!id || first < 0 || !is_step_number(first) || count < 1 || count > kMostCapturedSteps) {
    return std::nullopt;
  }
  return CaptureRequest{*id, first, count};
}

void write_reply(const fs::path& attempt_dir, const CaptureReply& reply) {
  replace_small_file(
      attempt_dir / kCaptureReplyFile,
      fmt::format("{}\n{}\n{}\n", reply.id, kReplyWords.at(static_cast<std::size_t>(reply.kind)),
                  printable(reply.detail)));
}

std::optional<CaptureReply> read_reply(const fs::path& attempt_dir) {
  const auto fields = read_fields(attempt_dir / kCaptureReplyFile);
  if (!fields) return std::nullopt;
  const auto id = parse_integer(fields->at(0));
  const auto* word = std::ranges::find(kReplyWords, fields->at(1));
  if (!id || word == kReplyWords.end()) return std::nullopt;
  return CaptureReply{*id, static_cast<CaptureReply::Kind>(word - kReplyWords.begin()),
                      fields->at(2)};
}

}  // namespace stepscope::format
