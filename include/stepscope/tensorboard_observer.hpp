#pragma once

#include "stepscope/observer.hpp"

namespace stepscope {

struct TensorBoardOptions {
  std::filesystem::path log_dir;
  /// Writes the steps whose number is a multiple of this.
  std::int64_t every = 1;
  /// Unless this is rank 0 alone, each rank writes to a subfolder `rankN`.
  Ranks ranks = std::vector{0};
};

/// Writes metrics and timings as TensorBoard curves, on a background thread.
class TensorBoardObserver : public BuiltinObserver {
 public:
  /// Throws std::invalid_argument.
  explicit TensorBoardObserver(const TensorBoardOptions& options);
};

}  // namespace stepscope
