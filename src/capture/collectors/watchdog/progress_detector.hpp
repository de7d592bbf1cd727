#pragma once

#include <sys/types.h>

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "base/clock.hpp"

namespace stepscope {

// What the kernel's scheduler has counted for a thread so far.
struct ThreadActivity {
  Nanos cpu_ns = 0;
  Nanos queued_ns = 0;  // ready to run, but without a core
  std::int64_t time_slices = 0;
};

// Zeros if the kernel does not say.
ThreadActivity activity_of(pid_t thread);

// Tells a thread that works, outside any step, from one that is stuck, by samples of its stack.
class ProgressDetector {
 public:
  // Returns whether the samples so far show work at `now`. The innermost frame is the last.
  bool add(Nanos now, const std::vector<std::string>& frames, ThreadActivity activity);

 private:
  struct Sample {
    Nanos time_ns;
    std::string place;
    ThreadActivity activity;
  };

  bool has_moved_on();
  bool keeps_changing() const;
  bool computes_between_sleeps() const;

  std::deque<Sample> samples_;  // the last few
  std::optional<std::string> held_place_;
};

}  // namespace stepscope
