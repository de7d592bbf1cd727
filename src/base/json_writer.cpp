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
    const std::string valid = valid_utf8(text);
    for (std::string_view rest = valid; !rest.empty();) {
      const auto control = leading_control(rest);
      if (control) {
        output_.print("\\u{:04x}", control->code);
      } else {
        if (rest.front() == '"' || rest.front() == '\\') output_.write("\\");
        output_.write(rest.substr(0, 1));
      }
      rest.remove_prefix(control ? control->bytes : 1);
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
