#include "output/text/text_layout.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "base/text.hpp"

namespace stepscope {

void TextLayout::line(std::string_view text, Tone tone) {
  constexpr std::array kCodes = {"", "1", "1;32", "1;33"};
  text = text.substr(0, text.find_last_not_of(' ') + 1);
  if (style_.colour && tone != Tone::kPlain) {
    output_.print("\x1b[{}m{}\x1b[0m\n", kCodes.at(static_cast<std::size_t>(tone)), text);
  } else {
    output_.print("{}\n", text);
  }
}

void TextLayout::paragraph(std::string_view label, std::string_view text, Tone tone) {
  const std::string safe = printable(text);
  const std::size_t indent = display_width(label);
  std::string row(label);
  std::size_t used = indent;
  for (const std::string_view word : split(safe, ' ')) {
    const std::size_t length = display_width(word);
    if (used > indent && used + length > style_.width) {
      line(row, tone);
      row.assign(used = indent, ' ');
    }
    row.append(word).push_back(' ');
    used += length + 1;
  }
  line(row, tone);
}

void TextLayout::lines(std::span<const Line> lines) {
  for (const Line& each : lines) paragraph(fmt::format("{:<11}", each.label), each.text, each.tone);
}

void TextLayout::advice(std::string_view text) {
  if (!text.empty()) paragraph("  → ", text);
}

void TextLayout::unwrapped(std::string_view text) { line(printable(text), Tone::kPlain); }

void TextLayout::table(const std::vector<Row>& rows, std::string_view alignment) {
  long_table([&](const RowHandler& handle) { std::ranges::for_each(rows, handle); }, alignment);
}

void TextLayout::long_table(const std::function<void(const RowHandler&)>& for_each_row,
                            std::string_view alignment) {
  std::vector<std::size_t> widths;
  for_each_row([&](const Row& row) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t i = 0; i < row.size(); ++i)
      widths[i] = std::max(widths[i], display_width(printable(row[i])));
  });
  Tone tone = Tone::kStrong;
  for_each_row([&](const Row& row) {
    std::string text;
    for (std::size_t i = 0; i < row.size(); ++i) {
      const std::string cell = printable(row[i]);
      const std::string padding(widths[i] - display_width(cell), ' ');
      const bool left = i < alignment.size() && alignment[i] == 'l';
      text.append(left ? cell : padding).append(left ? padding : cell).append("  ");
    }
    line(text, std::exchange(tone, Tone::kPlain));
  });
}

std::string TextLayout::bar(double fraction) {
  constexpr int kCells = 30;
  constexpr std::array kEighths = {"", "▏", "▎", "▍", "▌", "▋", "▊", "▉"};
  const auto eighths =
      static_cast<std::size_t>(std::lround(std::clamp(fraction, 0.0, 1.0) * kCells * 8));
  std::string text;
  for (std::size_t cell = 0; cell < eighths / 8; ++cell) text += "█";
  return text + kEighths.at(eighths % 8);
}

}  // namespace stepscope
