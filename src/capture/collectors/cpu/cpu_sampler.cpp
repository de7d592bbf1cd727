#include "capture/collectors/cpu/cpu_sampler.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <system_error>

#include "format/slowness.hpp"

namespace stepscope {
namespace {

// A sample takes tens of microseconds. They are closer at first, so that a short trial has some.
constexpr Nanos kShortestCpuPeriod = kSecond / 20;
constexpr Nanos kLongestCpuPeriod = kSecond / 2;

std::uint32_t clamped_micros(Nanos ns) {
  return static_cast<std::uint32_t>(std::clamp<Nanos>(ns / 1000, 0, UINT32_MAX));
}

}  // namespace

void CpuSampler::on_open() {
  if (session_.attempt_dir().empty()) return;
  opened_ns_ = last_end_ns_ = monotonic_ns();
  file_.emplace(session_.attempt_dir() / format::kCpuFile, format::kCpuMagic);
  try {
    writer_.start();
  } catch (const std::system_error& error) {
    file_.reset();
    session_.warn_and_record("threads", fmt::format("CPU time is not sampled: {}", error.what()));
  }
}

void CpuSampler::on_step_ending(Nanos now) {
  const Nanos step_ns = now - std::exchange(last_end_ns_, now);
  const bool is_slow = step_ns >= suspicion_threshold(std::exchange(last_step_ns_, step_ns));
  if ((now < next_sample_ns_ && !is_slow) || !file_) return;
  next_sample_ns_ =
      now + std::clamp((now - opened_ns_) / 16, kShortestCpuPeriod, kLongestCpuPeriod);
  const auto times = thread_times();
  if (!times) return;
  // The counters are a thread's own, and training may have moved to another.
  if (std::exchange(thread_, std::this_thread::get_id()) != thread_) last_ = *times;
  const ThreadTimes before = std::exchange(last_, *times);
  const std::lock_guard lock(mutex_);
  unwritten_.push_back({now, clamped_micros(times->cpu_ns - before.cpu_ns),
                        clamped_micros(times->core_wait_ns - before.core_wait_ns)});
}

void CpuSampler::on_close() {
  if (!file_) return;
  writer_.stop();
  write_samples();
}

void CpuSampler::write_samples() {
  session_.diagnostics()->guard_write(
      "Training goes on, but its CPU time may no longer be recorded", [this] {
        std::unique_lock lock(mutex_);
        const std::vector<format::CpuSample> samples = std::exchange(unwritten_, {});
        lock.unlock();
        if (file_) file_->append(samples);
      });
}

}  // namespace stepscope
