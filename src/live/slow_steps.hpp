#pragma once

#include <array>

#include "live/stack_reader.hpp"
#include "run/session.hpp"

namespace stepscope {

// Follows the pace of steps on the training thread, and keeps evidence of those that are far
// slower. Reports decide later which of them were incidents.
class SlowSteps {
 public:
  // Evidence is kept of so many steps at first, and of one more for each period.
  static constexpr int kAllowance = 256;
  static constexpr Nanos kAllowancePeriod = 60 * kSecond;

  SlowSteps(Session& session, StackReader* stacks) : session_(session), stacks_(stacks) {}

  // Returns whether the step was slow for a reason that its phases do not explain, and that
  // operators might.
  bool on_step_ending(Nanos now);

 private:
  static constexpr std::size_t kRecent = 15;

  format::Usage take_usage(Nanos now);
  bool may_keep(Nanos now);
  void keep_spans(std::uint32_t ordinal, Nanos since);
  void keep_stacks(Nanos step_start);
  bool is_unexplained(const Session::EndedStep& step, Nanos duration) const;
  void learn(Nanos duration, double size);

  Session& session_;
  StackReader* stacks_;

  std::array<Nanos, kRecent> durations_{};
  std::array<double, kRecent> sizes_{};
  std::size_t learnt_ = 0;
  Nanos pace_ns_ = 0;

  format::Usage used_{};  // so far; its wall time is when that was read
  Nanos previous_start_ns_ = 0;
  bool previous_was_kept_ = false;
  int allowance_ = kAllowance;
  Nanos allowed_ns_ = 0;
};

}  // namespace stepscope
