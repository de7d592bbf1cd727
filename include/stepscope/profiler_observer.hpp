#pragma once

#include "stepscope/observer.hpp"
#include "stepscope/schedule.hpp"

namespace stepscope {

/// The operators that may wait in memory to be written, at 40 bytes each.
inline constexpr std::int64_t kDefaultMaxEvents = 5'000'000;

struct ProfilerOptions {
  Schedule schedule = stepscope::schedule({.repeat = 1});
  /// Gets all windows. In a distributed job `.rankN` goes before the extension; `.gz` compresses.
  std::filesystem::path trace_file = {};
  /// Gets a file for each window, named as torch.profiler names them.
  std::filesystem::path tensorboard_dir = {};
  Ranks ranks = kAllRanks;
  bool record_shapes = false;
  /// Beyond these, operators are dropped and counted.
  std::int64_t max_events = kDefaultMaxEvents;
};

/// Records LibTorch's operators in the steps of a schedule, and saves each window in the run.
/// It needs the program to link `stepscope::torch`.
class ProfilerObserver : public BuiltinObserver {
 public:
  /// Throws std::invalid_argument.
  explicit ProfilerObserver(const ProfilerOptions& options = {});
};

}  // namespace stepscope
