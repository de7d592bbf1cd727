#include "analysis/digest/cpu_use.hpp"

#include <algorithm>
#include <cmath>

#include "format/file_header.hpp"

namespace stepscope {

void CpuUse::add(const CpuUse& more) {
  wall_ns += more.wall_ns;
  cpu_ns += more.cpu_ns;
  core_wait_ns += more.core_wait_ns;
}

// A load that rises costs more than the training thread's own waits for a core. The threads,
// workers and ranks that it waits for are held up by about as much again, and its CPU time grows
// too: caches are shared, and OpenMP spins for a thread that has no core.
double own_change_ns(const CpuUse& before, const CpuUse& after) {
  const double load_change = after.core_wait_share() - before.core_wait_share();
  if (load_change <= -kBusyMachine) return -own_change_ns(after, before);
  const double change = after.net_ns() - before.net_ns();
  if (load_change < kBusyMachine || change <= 0) return change;
  const double explained = std::max(after.core_wait_ns - before.core_wait_ns, 0.0) +
                           std::max(after.cpu_ns - before.cpu_ns, 0.0);
  return std::max(change - explained, 0.0);
}

CpuHistory::CpuHistory(const Recording& recording) {
  if (recording.dir.empty()) return;
  // A step ends with one sample at most, and a live job goes on while its files are read.
  constexpr std::size_t kSpareSamples = 1024;
  try {
    samples_ = format::read_cpu_samples(recording.dir, recording.steps.size() + kSpareSamples);
  } catch (const format::NewerFormat&) {
    throw;
  } catch (const Error&) {
    samples_.clear();  // The steps are then judged as on a quiet machine.
  }
}

std::size_t CpuHistory::covering(const Step& step) const {
  if (samples_.empty()) return 0;
  const auto sample = std::ranges::lower_bound(samples_, step.start_ns + step.duration_ns, {},
                                               &format::CpuSample::time_ns);
  return std::min(static_cast<std::size_t>(sample - samples_.begin()), samples_.size() - 1);
}

double CpuHistory::covered_ns(std::size_t index) const {
  return static_cast<double>(samples_[index].time_ns - samples_[index - 1].time_ns);
}

CpuUse CpuHistory::of(const Step& step) const {
  CpuUse use{.wall_ns = static_cast<double>(step.duration_ns)};
  const std::size_t index = covering(step);
  if (index == 0) return use;
  const auto part_of = [&](std::uint32_t micros) {
    return use.wall_ns * std::min(1e3 * micros / covered_ns(index), 1.0);
  };
  use.core_wait_ns = part_of(samples_[index].core_wait_us);
  use.cpu_ns = std::min(part_of(samples_[index].cpu_us), use.net_ns());
  return use;
}

double CpuHistory::core_wait_of_slow(const Step& step) const {
  const CpuUse even = of(step);
  const std::size_t index = covering(step);
  if (index < 2 || samples_[index].time_ns != step.start_ns + step.duration_ns)
    return even.core_wait_ns;
  const double earlier_rate = 1e3 * samples_[index - 1].core_wait_us / covered_ns(index - 1);
  const double rest_ns =
      1e3 * samples_[index].core_wait_us - earlier_rate * (covered_ns(index) - even.wall_ns);
  return std::clamp(rest_ns, even.core_wait_ns, even.wall_ns);
}

}  // namespace stepscope
