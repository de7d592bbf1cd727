#include "base/json_writer.hpp"

#include <algorithm>
#include <cmath>

#include "base/text.hpp"

namespace stepscope {

JsonWriter& JsonWriter::key(std::string_view name) {
  value(name);
  output_.write(": ");
  after_key_ = true;
  return *this;
}

void JsonWriter::value(std::string_view text) {
  literal("\"");
  const auto plain = [](unsigned char c) { return c >= ' ' && c < 0x7F && c != '"' && c != '\\'; };
  if (std::ranges::all_of(text, plain)) {
    output_.write(text);
  } else {
    for (const char byte : valid_utf8(text)) {
      if (byte == '"' || byte == '\\') {
        output_.print("\\{}", byte);
      } else if (static_cast<unsigned char>(byte) < ' ') {
        output_.print("\\u{:04x}", static_cast<int>(byte));
      } else {
        output_.write({&byte, 1});
      }
    }
  }
  output_.write("\"");
}

void JsonWriter::value(double number) {
  if (!std::isfinite(number)) return value(std::nullopt);
  separate();
  output_.print("{}", number);
}

void JsonWriter::literal(std::string_view json) {
  separate();
  output_.write(json);
}

void JsonWriter::open(std::string_view bracket) {
  literal(bracket);
  ++depth_;
  first_ = true;
}

void JsonWriter::close(std::string_view bracket) {
  const bool indented = depth_-- <= indented_levels_;
  if (indented && !first_) break_line();
  output_.write(bracket);
  first_ = false;
  if (depth_ == 0) output_.write("\n");
}

void JsonWriter::separate() {
  if (std::exchange(after_key_, false) || depth_ == 0) return;
  const bool indented = depth_ <= indented_levels_;
  if (!std::exchange(first_, false)) output_.write(indented ? "," : ", ");
  if (indented) break_line();
}

void JsonWriter::break_line() { output_.print("\n{:{}}", "", 2 * depth_); }

}  // namespace stepscope
