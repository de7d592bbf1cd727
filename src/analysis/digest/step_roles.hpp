// Which of an attempt's steps are warm-up, and which are steady.
#pragma once

#include <cstddef>
#include <optional>
#include <span>

#include "import/run/recording.hpp"

namespace stepscope {

// Whether any of these attempts has a training step.
bool any_trains(std::span<const Recording> attempts);

class StepRoles {
 public:
  // An attempt that only validates has no warm-up and no steady steps if `rank_trains`.
  StepRoles(const Recording& recording, bool rank_trains);

  bool is_warmup(const Step& step) const { return counts_ && step.index < warmup_steps_; }
  bool is_after_warmup(const Step& step) const { return counts_ && step.index >= warmup_steps_; }

  // After the warm-up, and in no window, unless all such steps are in one.
  bool is_steady(const Step& step) const {
    return is_after_warmup(step) && (!step.profiled || all_profiled_);
  }

  // Whether incidents and slowdowns are looked for in it. That includes steps in automatic windows,
  // which open because of a slow step.
  bool is_judged(const Step& step) const {
    return is_after_warmup(step) && step.clock != Clock::kPending && step.time_ns > 0 &&
           (!is_in_planned_window(step) || all_planned_);
  }

  // When the first step after the warm-up began, also in an attempt that only validates.
  std::optional<Nanos> warmup_end_ns() const { return warmup_end_ns_; }

 private:
  static bool is_in_planned_window(const Step& step) {
    return step.profiled && !step.auto_captured;
  }

  bool counts_;
  std::size_t warmup_steps_;
  std::optional<Nanos> warmup_end_ns_;
  bool all_profiled_ = true;  // of the steps after the warm-up
  bool all_planned_ = true;
};

}  // namespace stepscope
