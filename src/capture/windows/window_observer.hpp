#pragma once

#include "capture/windows/window.hpp"
#include "stepscope/profiler_observer.hpp"

namespace stepscope {

struct WindowOptions {
  Schedule schedule;
  fs::path trace_file = {};
  fs::path tensorboard_dir = {};
  Ranks ranks = kAllRanks;
  // Asked on the ranks that were named, before their first window.
  std::function<std::shared_ptr<EngineSource>(int rank)> engines;
  // The user's, called on the training thread with each window.
  std::function<void(std::shared_ptr<const Window>)> on_window = {};
};

// The observer behind ProfilerObserver, in either language. Throws std::invalid_argument.
std::shared_ptr<Observer> make_window_observer(WindowOptions options);

// The native engine, if the program has linked the bridge.
std::shared_ptr<EngineSource> linked_engines(bool record_shapes, std::int64_t max_events);

}  // namespace stepscope
