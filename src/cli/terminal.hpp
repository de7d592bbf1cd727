#pragma once

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>

#include "base/files.hpp"
#include "base/host.hpp"
#include "output/text/text_layout.hpp"

namespace stepscope::cli {

inline TextStyle style_of(std::FILE* stream) {
  TextStyle style;
  winsize size{};
  if (::ioctl(::fileno(stream), TIOCGWINSZ, &size) != 0) return style;
  style.colour = !environment("NO_COLOR") && environment("TERM") != "dumb";
  if (size.ws_col > 0) style.width = std::clamp<std::size_t>(size.ws_col, 40, style.width);
  return style;
}

inline Output output_to(std::FILE* stream) {
  return Output([stream](std::string_view text) {
    if (std::fwrite(text.data(), 1, text.size(), stream) < text.size() ||
        std::fflush(stream) != 0) {
      throw_file_error("write", "the output", errno);
    }
  });
}

}  // namespace stepscope::cli
