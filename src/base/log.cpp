#include "base/log.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <string>

#include "base/text.hpp"

namespace stepscope {

void tell(std::string_view text) {
  // A script that has closed stderr gets its number for the next file that it opens. Python marks
  // such a file to be closed on exec, which one that is inherited or put there by dup2 never is.
  if (::fcntl(STDERR_FILENO, F_GETFD) != 0) return;
  const std::string line = "stepscope: " + printable(text) + "\n";
  // If stderr is gone there is nobody left to tell.
  [[maybe_unused]] const auto written = ::write(STDERR_FILENO, line.data(), line.size());
}

void warn(std::string_view text) { tell("warning: " + std::string(text)); }

}  // namespace stepscope
