#include "import/chrome/json_repair.hpp"

#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "import/chrome/json_text.hpp"
#include "import/chrome/trace_reader.hpp"

namespace stepscope {
namespace {

using Status = Repaired::Status;

bool follows_value(char c) { return c == ',' || c == ':' || c == '}' || c == ']'; }

// Text that needs no change is copied in runs, so it keeps its spacing.
class Repairer {
 public:
  Repairer(std::string_view text, std::string& strict) : text_(text), strict_(strict) {}

  Repaired run() {
    const std::size_t before = strict_.size();
    const Status status = value(1);
    if (status == Status::kWhole) {
      replace(0, "");
    } else {
      strict_.resize(before);
    }
    return {status, at_, repairs_};
  }

 private:
  // Puts `replacement` in the place of the next `length` bytes.
  void replace(std::size_t length, std::string_view replacement) {
    strict_.append(text_, copied_, at_ - copied_).append(replacement);
    copied_ = at_ += length;
  }

  std::size_t next_token(std::size_t from) const {
    while (from < text_.size() && is_json_filler(text_[from])) ++from;
    return from;
  }

  // False at the end of the text.
  bool skip_space() {
    while (at_ < text_.size() && is_json_filler(text_[at_])) {
      if (text_[at_] == '\0') {
        replace(1, "");
      } else {
        ++at_;
      }
    }
    return at_ < text_.size();
  }

  Status value(int depth) {
    if (!skip_space()) return Status::kCutShort;
    if (text_[at_] == '"') return string();
    if (text_[at_] != '{' && text_[at_] != '[') return literal();
    return depth > kMaxEventNesting ? Status::kTooDeep : container(depth);
  }

  Status container(int depth) {
    const char closer = text_[at_++] == '{' ? '}' : ']';
    while (skip_space()) {
      if (text_[at_] == closer) {
        ++at_;
        return Status::kWhole;
      }
      const Status status = closer == '}' ? member(depth + 1) : value(depth + 1);
      if (status != Status::kWhole) return status;
      if (!skip_space()) break;
      if (text_[at_] == closer) continue;
      if (text_[at_] != ',') return Status::kMalformed;
      const std::size_t next = next_token(at_ + 1);
      if (next < text_.size() && text_[next] == closer) {
        replace(1, "");
      } else {
        ++at_;
      }
    }
    return Status::kCutShort;
  }

  Status member(int depth) {
    if (text_[at_] != '"') return Status::kMalformed;
    if (const Status status = string(); status != Status::kWhole) return status;
    if (!skip_space()) return Status::kCutShort;
    if (text_[at_] != ':') return Status::kMalformed;
    ++at_;
    if (!skip_space()) return Status::kCutShort;
    if (text_[at_] != ',' && text_[at_] != '}') return value(depth);
    replace(0, "null");
    ++repairs_;
    return Status::kWhole;
  }

  Status literal() {
    constexpr std::array<std::string_view, 7> kNotFinite = {"NaN",  "Infinity", "-Infinity", "nan",
                                                            "-nan", "inf",      "-inf"};
    std::size_t end = at_;
    while (end < text_.size() && !follows_value(text_[end]) && !is_json_filler(text_[end])) ++end;
    if (next_token(end) == text_.size()) return Status::kCutShort;
    const std::string_view word = text_.substr(at_, end - at_);
    if (is_json_literal(word)) {
      at_ = end;
      return Status::kWhole;
    }
    if (std::ranges::find(kNotFinite, word) == kNotFinite.end()) return Status::kMalformed;
    replace(word.size(), "null");
    ++repairs_;
    return Status::kWhole;
  }

  Status string() {
    bool repaired = false;
    for (++at_; at_ < text_.size();) {
      const auto byte = static_cast<unsigned char>(text_[at_]);
      if (byte == '"') {
        // Kineto leaves the quotes in some names unescaped. The closing one precedes punctuation.
        const std::size_t next = next_token(at_ + 1);
        if (next == text_.size()) break;
        if (follows_value(text_[next])) {
          ++at_;
          if (repaired) ++repairs_;
          return Status::kWhole;
        }
        replace(1, "\\\"");
        repaired = true;
      } else if (byte == '\\') {
        repaired |= mend_escape();
      } else if (byte >= 0x80) {
        repaired |= mend_utf8();
      } else if (byte < 0x20) {
        constexpr std::string_view kHex = "0123456789abcdef";
        const std::array escape = {'\\', 'u', '0', '0', kHex[byte / 16], kHex[byte % 16]};
        replace(1, {escape.data(), escape.size()});
        repaired = true;
      } else {
        ++at_;
      }
    }
    return Status::kCutShort;
  }

  // A backslash that begins no escape, as in a Windows path, stands for itself.
  bool mend_escape() {
    const std::size_t length = json_escape_length(text_.substr(at_));
    at_ += length;
    if (length == 0) replace(1, "\\\\");
    return length == 0;
  }

  bool mend_utf8() {
    std::size_t end = at_;
    while (end < text_.size() && static_cast<unsigned char>(text_[end]) >= 0x80) ++end;
    const std::string_view bytes = text_.substr(at_, end - at_);
    const std::string valid = valid_utf8(bytes);
    replace(bytes.size(), valid);
    return valid != bytes;
  }

  std::string_view text_;
  std::string& strict_;
  std::size_t at_ = 0;
  std::size_t copied_ = 0;  // The text before this is in `strict_`.
  std::uint64_t repairs_ = 0;
};

}  // namespace

bool is_json_filler(char c) { return is_json_space(c) || c == '\0'; }

Repaired repair_json(std::string_view text, std::string& strict) {
  return Repairer(text, strict).run();
}

}  // namespace stepscope
