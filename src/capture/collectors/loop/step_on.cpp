#include "capture/collectors/loop/step_on.hpp"

#include <fmt/format.h>

#include <stdexcept>

namespace stepscope {

StepOn parse_step_on(std::string_view text) {
  if (text == "call") return StepOn::kCall;
  if (text == "optimizer") return StepOn::kOptimizer;
  if (text == "batch") return StepOn::kBatch;
  throw std::invalid_argument(
      fmt::format(R"(step_on must be "call", "optimizer" or "batch", not "{}")", text));
}

}  // namespace stepscope
