#include "output/text/stack_text.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "base/units.hpp"

namespace stepscope {
namespace {

// From a library's own name on; npos for the user's code.
std::size_t library_part(std::string_view frame) {
  for (const std::string_view folder :
       {"/site-packages/", "/dist-packages/", "/lib/python3", "/lib64/python3"}) {
    const std::size_t at = frame.rfind(folder);
    if (at != std::string_view::npos) return frame.find('/', at + folder.size() - 1) + 1;
  }
  return trim(frame).starts_with("<frozen") ? 0 : std::string_view::npos;
}

void write_frames(std::span<const std::string> frames, std::size_t innermost, TextLayout& layout) {
  constexpr std::ptrdiff_t kMostOfUsers = 8;
  std::int64_t skipped = 0;
  for (std::size_t i = 0; i < frames.size(); ++i) {
    const std::string& frame = frames[i];
    const bool telling = is_users_frame(frame) &&
                         std::ranges::count_if(frames.subspan(i), is_users_frame) <= kMostOfUsers;
    if (i + innermost < frames.size() && !telling) {
      ++skipped;
      continue;
    }
    if (skipped > 0)
      layout.paragraph("  ", "(" + counted(std::exchange(skipped, 0), "frame") + ")");
    layout.unwrapped("  " + std::string(short_frame(frame)));
  }
}

}  // namespace

bool is_users_frame(std::string_view frame) {
  return library_part(frame) == std::string_view::npos;
}

std::string_view short_frame(std::string_view frame) {
  return trim(frame.substr(is_users_frame(frame) ? 0 : library_part(frame)));
}

std::string telling_frame(std::span<const std::string> frames) {
  const auto own = std::find_if(frames.rbegin(), frames.rend(), is_users_frame);
  const std::string& frame = own != frames.rend() ? *own : frames.back();
  return frame.substr(frame.rfind('/') + 1);
}

void write_stacks(std::span<const std::string> lines, TextLayout& layout) {
  const auto is_frame = [](const std::string& line) { return line.starts_with(' '); };
  for (bool first = true; !lines.empty(); first = false) {
    layout.paragraph("", lines.front());
    lines = lines.subspan(1);
    const std::span frames(lines.begin(), std::ranges::find_if_not(lines, is_frame));
    write_frames(frames, first ? 6 : 2, layout);
    lines = lines.subspan(frames.size());
  }
}

}  // namespace stepscope
