// How `stepscope capture` and a running process talk: through two small files in its folder.
#pragma once

#include <optional>
#include <string>

#include "base/files.hpp"

namespace stepscope::format {

inline constexpr std::int64_t kMostCapturedSteps = 10'000;

struct CaptureRequest {
  std::int64_t id;  // differs from that of every earlier one
  std::int64_t first_step;
  std::int64_t count;
};

struct CaptureReply {
  enum class Kind { kAccepted, kLate, kFailed, kSaved };

  std::int64_t id;
  Kind kind;
  std::string detail = {};  // why it failed, or the name of the window's file
};

// Writing throws Error. Reading gives nothing for a file that is absent or makes no sense.
void write_request(const fs::path& attempt_dir, const CaptureRequest& request);
std::optional<CaptureRequest> read_request(const fs::path& attempt_dir);
void write_reply(const fs::path& attempt_dir, const CaptureReply& reply);
std::optional<CaptureReply> read_reply(const fs::path& attempt_dir);

}  // namespace stepscope::format
