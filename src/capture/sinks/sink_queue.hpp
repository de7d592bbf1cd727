#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "capture/record/background_thread.hpp"
#include "capture/session/diagnostics.hpp"
#include "capture/sinks/sink.hpp"
#include "stepscope/observer.hpp"

namespace stepscope {

// Carries records from the training thread, which only copies numbers, to a sink on a background
// thread. Once kMostNumbers wait for a slow or failing sink, later records are dropped and counted.
class SinkQueue {
 public:
  static constexpr std::size_t kMostNumbers = std::size_t{1} << 20U;

  // `name` is for warnings. Throws std::system_error if the thread cannot start.
  SinkQueue(std::string name, std::unique_ptr<Sink> sink, std::shared_ptr<Diagnostics> diagnostics);

  // The names in `info` must outlive finish().
  void add(SinkRecord::Kind kind, const Info& info);

  // Stops the thread, and writes what is left.
  void finish();

 private:
  struct Entry {
    SinkRecord record;  // without its spans
    std::size_t metrics;
    std::size_t phases;
  };

  struct Batch {
    std::vector<Entry> entries;
    std::vector<Scalar> numbers;  // each entry's metrics, then its phases
  };

  void write_batch();
  void flush();

  std::string name_;
  std::shared_ptr<Diagnostics> diagnostics_;

  std::mutex mutex_;  // guards the two below
  Batch waiting_;
  std::int64_t dropped_ = 0;

  // Only the background thread uses these, and finish() after it.
  std::unique_ptr<Sink> sink_;
  Batch writing_;
  bool needs_flush_ = false;
  bool failed_ = false;
  BackgroundThread thread_;
};

}  // namespace stepscope
