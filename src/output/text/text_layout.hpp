// Paragraphs, tables and bars for a terminal. All text that passes through is made printable.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/output.hpp"
#include "output/words/lines.hpp"

namespace stepscope {

struct TextStyle {
  bool colour = false;
  std::size_t width = 100;
};

class TextLayout {
 public:
  using Row = std::vector<std::string>;

  TextLayout(Output& output, TextStyle style) : output_(output), style_(style) {}

  TextStyle style() const { return style_; }

  void blank_line() { output_.write("\n"); }

  // Wrapped to the width, and indented past `label`.
  void paragraph(std::string_view label, std::string_view text, Tone tone = Tone::kPlain);

  // Paragraphs whose labels form a column.
  void lines(std::span<const Line> lines);

  // A paragraph after an arrow; nothing if it is empty.
  void advice(std::string_view text);

  // For what must stay in one piece, such as a path.
  void unwrapped(std::string_view text);

  // The first row is the heading. `alignment` has 'l' or 'r' for each column; further ones are 'r'.
  void table(const std::vector<Row>& rows, std::string_view alignment);

  // The same for rows that are too many to keep. `for_each_row` is called twice.
  using RowHandler = std::function<void(const Row&)>;
  void long_table(const std::function<void(const RowHandler&)>& for_each_row,
                  std::string_view alignment);

  static std::string bar(double fraction);

 private:
  void line(std::string_view text, Tone tone);

  Output& output_;
  TextStyle style_;
};

}  // namespace stepscope
