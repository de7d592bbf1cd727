#include "base/log.hpp"

#include <unistd.h>

#include <string>

#include "base/text.hpp"

namespace stepscope {

void tell(std::string_view text) {
  const std::string line = "stepscope: " + printable(text) + "\n";
  // If stderr is gone there is nobody left to tell.
  [[maybe_unused]] const auto written = ::write(STDERR_FILENO, line.data(), line.size());
}

void warn(std::string_view text) { tell("warning: " + std::string(text)); }

}  // namespace stepscope
