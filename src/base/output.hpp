#pragma once

#include <fmt/format.h>

#include <functional>
#include <iterator>
#include <string>
#include <string_view>
#include <utility>

namespace stepscope {

// Text on its way to a file, a terminal or a string. It is handed on in blocks, so that output
// of any size needs little memory. Call flush() at the end.
class Output {
 public:
  using Sink = std::function<void(std::string_view)>;

  explicit Output(Sink sink) : sink_(std::move(sink)) {}

  void write(std::string_view text) {
    buffer_.append(text);
    flush_if_full();
  }

  template <typename... Args>
  void print(fmt::format_string<Args...> format, Args&&... args) {
    fmt::format_to(fmt::appender(buffer_), format, std::forward<Args>(args)...);
    flush_if_full();
  }

  void flush() {
    sink_({buffer_.data(), buffer_.size()});
    buffer_.clear();
  }

 private:
  void flush_if_full() {
    constexpr std::size_t kBlockBytes = 1 << 16;
    if (buffer_.size() >= kBlockBytes) flush();
  }

  Sink sink_;
  fmt::memory_buffer buffer_;
};

// All that `write(output)` writes.
template <typename Write>
std::string text_from(Write&& write) {
  std::string text;
  Output output([&](std::string_view block) { text += block; });
  write(output);
  output.flush();
  return text;
}

}  // namespace stepscope
