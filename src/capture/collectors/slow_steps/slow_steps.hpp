#pragma once

#include <array>
#include <deque>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "capture/collectors/watchdog/stack_reader.hpp"
#include "capture/collectors/windows/on_demand_windows.hpp"
#include "capture/session/session.hpp"

namespace stepscope {

// Follows the pace of steps on the training thread, and keeps evidence of those that are far
// slower. Reports decide later which of them were incidents.
//
// On an accelerator, a step is judged once the device has timed it. A host that only caught up at a
// synchronisation looks slow, so what was gathered of such a step is held until then.
class SlowSteps final : public Collector {
 public:
  // Evidence is kept of 256 steps at first, and then of one more step each minute.
  static constexpr int kAllowance = 256;
  static constexpr Nanos kAllowancePeriod = 60 * kSecond;

  explicit SlowSteps(Session& session) : session_(session) {}

  void on_open() override;
  void on_step_ending(Nanos now) override;
  void on_step_timed(const DeviceStep& timed) override;

 private:
  static constexpr std::size_t kRecent = 15;

  // A step as the host saw it.
  struct Ended {
    std::uint32_t ordinal;
    std::uint8_t flags;
    double size;
    Nanos previous_start_ns;
    Nanos start_ns;
    Nanos end_ns;
    bool slow_on_host = false;
    std::optional<format::Usage> usage = {};
    std::vector<std::string> stacks = {};
  };

  bool is_slow(const Ended& step, Nanos duration) const;
  void judge(const Ended& step, std::span<const format::Value> phases,
             std::span<const format::Value> waits);
  format::Usage take_usage(Nanos now);
  std::vector<std::string> take_stacks(Nanos step_start);
  bool may_keep(Nanos now);
  void keep_spans(std::uint32_t ordinal, Nanos since, Nanos until);
  bool is_explained(const Ended& step, Nanos duration, std::span<const format::Value> phases,
                    std::span<const format::Value> waits) const;
  void learn(Nanos duration, double size);

  Session& session_;
  bool has_files_ = false;
  StackReader* stacks_ = nullptr;       // null without an interpreter
  OnDemandWindows* windows_ = nullptr;  // gets the slow steps that their phases do not explain

  std::deque<Ended> awaited_;  // steps that wait for their device times
  std::vector<format::Value> host_phases_;

  std::array<Nanos, kRecent> durations_{};
  std::array<double, kRecent> sizes_{};
  std::size_t learnt_ = 0;
  Nanos pace_ns_ = 0;

  format::Usage used_{};  // the thread's totals; wall_ns is when they were read
  Nanos previous_start_ns_ = 0;
  std::optional<std::uint32_t> last_kept_;
  int allowance_ = kAllowance;
  Nanos allowed_ns_ = 0;
};

}  // namespace stepscope
