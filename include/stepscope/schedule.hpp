#pragma once

#include <cstdint>
#include <functional>

namespace stepscope {

/// What a profiler does in a step. The values are those of torch.profiler.ProfilerAction.
enum class Action { kNone, kWarmup, kRecord, kRecordAndSave };

struct Schedule {
  /// Is given how many steps the attempt has done, or with `by_step_number` the step's number.
  std::function<Action(std::int64_t)> action;
  bool by_step_number = false;
  /// How many windows it holds; 0 if they never end, or if that is not known.
  std::int64_t windows = 0;
};

/// After `skip_first` steps come `repeat` cycles (0: no end) of `wait`, `warmup` and `active`
/// steps.
struct Cycles {
  std::int64_t wait = 1;
  std::int64_t warmup = 1;
  std::int64_t active = 3;
  std::int64_t repeat = 0;
  std::int64_t skip_first = 0;
  /// The first cycle has no wait.
  bool skip_first_wait = false;
};

/// Counts from the attempt's first step. Throws std::invalid_argument.
Schedule schedule(const Cycles& cycles);

/// The steps numbered `start` to `end` - 1, also after a resume. Throws std::invalid_argument.
Schedule step_range(std::int64_t start, std::int64_t end);

}  // namespace stepscope
