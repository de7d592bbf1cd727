#pragma once

#include <fmt/format.h>
#include <unistd.h>

#include <cstdio>
#include <string_view>

#include "analysis/digest/trace/digest_files.hpp"
#include "base/host.hpp"
#include "base/units.hpp"
#include "output/text/text_layout.hpp"

namespace stepscope::cli {

// One line on stderr, if that is a terminal. It is wiped when the work is done or this is gone.
class ProgressBar {
 public:
  explicit ProgressBar(std::string_view doing) : doing_(doing) {}
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() { wipe(); }

  // Valid while this lives.
  Progress progress() {
    if (::isatty(STDERR_FILENO) == 0 || environment("TERM") == "dumb") return {};
    return [this](std::uint64_t done, std::uint64_t total) {
      done < total ? draw(static_cast<double>(done) / static_cast<double>(total), total) : wipe();
    };
  }

 private:
  void draw(double fraction, std::uint64_t total) {
    const Nanos now = monotonic_ns();
    if (drawn_ns_ && now - *drawn_ns_ < kSecond / 10) return;
    drawn_ns_ = now;
    show(fmt::format("\r{} {} {:3.0f}% {}\x1b[K", doing_,
                     format_bytes(static_cast<std::int64_t>(total)), 100 * fraction,
                     TextLayout::bar(fraction)));
  }

  void wipe() {
    if (std::exchange(drawn_ns_, std::nullopt)) show("\r\x1b[K");
  }

  static void show(std::string_view text) {
    static_cast<void>(std::fwrite(text.data(), 1, text.size(), stderr));
  }

  std::string_view doing_;
  std::optional<Nanos> drawn_ns_;
};

}  // namespace stepscope::cli
