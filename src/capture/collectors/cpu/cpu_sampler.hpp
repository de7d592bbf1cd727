#pragma once

#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "base/host.hpp"
#include "capture/record/background_thread.hpp"
#include "capture/record/row_file.hpp"
#include "capture/session/session.hpp"
#include "format/cpu_file.hpp"

namespace stepscope {

// Records how long the training thread runs and how long it waits for a core, so that reports can
// tell a busy machine from a slow job.
//
// The training thread takes the samples, so that they line up with steps and a slow step ends with
// one. Another thread writes them.
class CpuSampler final : public Collector {
 public:
  explicit CpuSampler(Session& session) : session_(session) {}

  void on_open() override;
  void on_step_ending(Nanos now) override;
  void on_close() override;

 private:
  void write_samples();

  Session& session_;
  Nanos opened_ns_ = 0;
  Nanos last_end_ns_ = 0;
  Nanos last_step_ns_ = 0;
  Nanos next_sample_ns_ = 0;
  std::thread::id thread_;
  ThreadTimes last_{};
  std::optional<RowFile<format::CpuSample>> file_;
  std::mutex mutex_;  // guards unwritten_
  std::vector<format::CpuSample> unwritten_;
  BackgroundThread writer_{std::chrono::seconds(2), [this] { write_samples(); }};
};

}  // namespace stepscope
