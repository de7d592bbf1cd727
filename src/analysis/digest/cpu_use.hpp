// Tells a busy machine from a slow job, by the time that the training thread waited for a core.
#pragma once

#include <vector>

#include "format/cpu_file.hpp"
#include "format/recording.hpp"

namespace stepscope {

// From this share of step time spent waiting for a core, a machine counts as busy.
inline constexpr double kBusyMachine = 0.1;

// The training thread's time in some steps. Without samples, only `wall_ns` is above 0.
struct CpuUse {
  double wall_ns = 0;
  double cpu_ns = 0;
  double core_wait_ns = 0;

  void add(const CpuUse& more);
  CpuUse per(double count) const { return {wall_ns / count, cpu_ns / count, core_wait_ns / count}; }

  double core_wait_share() const { return wall_ns > 0 ? core_wait_ns / wall_ns : 0; }
  bool is_contended() const { return core_wait_share() >= kBusyMachine; }

  // What would be left with a core of its own.
  double net_ns() const { return wall_ns - core_wait_ns; }
};

// How much longer `after` took than `before`, without what the machine's load can explain.
double own_change_ns(const CpuUse& before, const CpuUse& after);

// An attempt's CPU samples. Each is spread evenly over the time since the one before.
class CpuHistory {
 public:
  explicit CpuHistory(const Recording& recording);

  // Steps after the last sample are taken to be like those before it.
  CpuUse of(const Step& step) const;

  // For a slow step. Its sample may also cover earlier steps, which are taken to have waited at the
  // rate of the sample before; the rest is this step's.
  double core_wait_of_slow(const Step& step) const;

 private:
  // The index of the sample that covers the step, which is never the first; 0 if there is none.
  std::size_t covering(const Step& step) const;
  double covered_ns(std::size_t index) const;

  std::vector<format::CpuSample> samples_;
};

}  // namespace stepscope
