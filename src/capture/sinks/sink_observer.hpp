#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "capture/sinks/sink.hpp"
#include "stepscope/observer.hpp"

namespace stepscope {

struct SinkOptions {
  std::string name;  // for warnings
  OpenSink open;
  std::filesystem::path dir;
  std::int64_t every = 1;        // The sink gets the steps whose number is a multiple of this.
  Ranks ranks = std::vector{0};  // Unless this is rank 0 alone, each has a subfolder `rankN`.
};

// An observer that feeds a sink through a SinkQueue. It chooses the ranks and the steps, removes
// secrets from names, and tells the sink of restarts. Throws std::invalid_argument.
std::shared_ptr<Observer> make_sink_observer(SinkOptions options);

}  // namespace stepscope
