#include "capture/collectors/cpu/cpu_sampler.hpp"

#include <fmt/format.h>

#include "base/host.hpp"
#include "capture/record/background_thread.hpp"
#include "capture/record/row_file.hpp"
#include "capture/session/session.hpp"
#include "format/cpu_file.hpp"
#include "format/slowness.hpp"

namespace stepscope {
namespace {

using format::CpuSample;

// A sample takes tens of microseconds. They are closer at first, so that a short trial has some.
constexpr Nanos kShortestCpuPeriod = kSecond / 20;
constexpr Nanos kLongestCpuPeriod = kSecond / 2;

std::uint32_t clamped_micros(Nanos ns) {
  return static_cast<std::uint32_t>(std::clamp<Nanos>(ns / 1000, 0, UINT32_MAX));
}

// The training thread takes the samples, so that they line up with steps and a slow step ends with
// one. Another thread writes them.
class CpuSampler final : public StepListener {
 public:
  explicit CpuSampler(Session& session)
      : session_(session),
        troubles_(session.troubles()),
        writer_(std::chrono::seconds(2), [this] { write_samples(); }) {}
  CpuSampler(const CpuSampler&) = delete;
  CpuSampler& operator=(const CpuSampler&) = delete;

  ~CpuSampler() override {
    if (!file_) return;
    writer_.stop();
    write_samples();
  }

  void on_open() override {
    if (session_.attempt_dir().empty()) return;
    opened_ns_ = last_end_ns_ = monotonic_ns();
    file_.emplace(session_.attempt_dir() / format::kCpuFile, format::kCpuMagic);
    try {
      writer_.start();
    } catch (const std::system_error& error) {
      file_.reset();
      session_.trouble("threads", fmt::format("CPU time is not sampled: {}", error.what()));
    }
  }

  void on_step_ending(Nanos now) override {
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
    waiting_.push_back({now, clamped_micros(times->cpu_ns - before.cpu_ns),
                        clamped_micros(times->core_wait_ns - before.core_wait_ns)});
  }

 private:
  void write_samples() {
    try {
      std::unique_lock lock(mutex_);
      const std::vector<CpuSample> samples = std::exchange(waiting_, {});
      lock.unlock();
      if (file_) file_->append(samples);
    } catch (const std::exception& error) {
      troubles_->note(kDiskTopic,
                      disk_warning(error.what(),
                                   "Training goes on, but its CPU time may no longer be recorded"));
    }
  }

  Session& session_;
  std::shared_ptr<Troubles> troubles_;
  Nanos opened_ns_ = 0;
  Nanos last_end_ns_ = 0;
  Nanos last_step_ns_ = 0;
  Nanos next_sample_ns_ = 0;
  std::thread::id thread_;
  ThreadTimes last_{};
  std::optional<RowFile<CpuSample>> file_;
  std::mutex mutex_;
  std::vector<CpuSample> waiting_;
  BackgroundThread writer_;
};

}  // namespace

void attach_cpu_sampler(Session& session) {
  const auto sampler = std::make_shared<CpuSampler>(session);
  session.keep(sampler);
  session.observers().add(*sampler);
}

}  // namespace stepscope
