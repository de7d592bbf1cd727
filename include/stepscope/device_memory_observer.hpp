#pragma once

#include <string>

#include "stepscope/observer.hpp"

namespace stepscope {

struct DeviceMemoryOptions {
  /// Measures in the steps whose number is a multiple of this.
  std::int64_t every = 1;
  /// The NVIDIA devices to ask the driver about: a name such as "cuda:0", and the UUID.
  std::vector<std::pair<std::string, std::string>> devices = {};
};

/// Adds `memory/...` and `device/...` to a step's metrics, before any observer is told of it.
class DeviceMemoryObserver : public BuiltinObserver {
 public:
  /// Throws std::invalid_argument.
  explicit DeviceMemoryObserver(const DeviceMemoryOptions& options = {});
};

}  // namespace stepscope
