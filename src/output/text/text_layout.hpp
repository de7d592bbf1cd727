// Paragraphs, tables and bars for a terminal. All text that passes through is made printable.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "base/output.hpp"

namespace stepscope {

struct TextStyle {
  bool colour = false;
  std::size_t width = 100;
};

enum class Tone { kPlain, kStrong, kGood, kBad };

class TextLayout {
 public:
  using Row = std::vector<std::string>;

  TextLayout(Output& output, TextStyle style) : output_(output), style_(style) {}

  // Hands paragraphs on as they are, for another medium. All else still goes to the output.
  using Paragraphs = std::function<void(std::string_view label, std::string_view text, Tone tone)>;
  void divert_paragraphs(Paragraphs paragraphs) { paragraphs_ = std::move(paragraphs); }

  TextStyle style() const { return style_; }

  void blank_line() { output_.write("\n"); }

  // Wrapped to the width, and indented past `label`.
  void paragraph(std::string_view label, std::string_view text, Tone tone = Tone::kPlain);

  // For what must stay in one piece, such as a path.
  void unwrapped(std::string_view text);

  // The first row is the heading. `alignment` has 'l' or 'r' for each column; further ones are 'r'.
  void table(std::vector<Row> rows, std::string_view alignment);

  static std::string bar(double fraction);

  // At most `characters` of a name, the last being an ellipsis if it was longer.
  static std::string shorten(std::string_view name, std::size_t characters);

 private:
  void line(std::string_view text, Tone tone);

  Output& output_;
  TextStyle style_;
  Paragraphs paragraphs_;
};

}  // namespace stepscope
