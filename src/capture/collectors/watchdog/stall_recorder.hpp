#pragma once

#include "capture/collectors/loader/loader_fetches.hpp"
#include "capture/collectors/watchdog/progress_detector.hpp"
#include "capture/collectors/watchdog/stack_reader.hpp"
#include "capture/session/session.hpp"
#include "format/layout.hpp"
#include "format/stall_file.hpp"

namespace stepscope {

// Stores what the process is doing once its training thread has made no progress for a second, and
// again at growing intervals. Only the watchdog's thread uses it.
class StallRecorder {
 public:
  // `stacks` is null without an interpreter.
  StallRecorder(Session& session, StackReader* stacks)
      : session_(session),
        stacks_(stacks),
        loader_(session.collectors().find<LoaderFetches>().get()),
        path_(session.attempt_dir() / format::kStallFile) {}

  // Throws Error.
  void check(Nanos now);

 private:
  void watch_work(Nanos now);
  void write();
  void take_answer(const StackReader::Sample& sample);
  void store(Nanos now, bool answered);

  Session& session_;
  StackReader* stacks_;
  const LoaderFetches* loader_;  // null without hooks
  fs::path path_;
  File file_;
  std::uint64_t stored_ = 0;

  // These are reset whenever the training thread makes progress.
  Nanos moved_ns_ = 0;
  Nanos due_ns_ = 0;
  std::optional<Nanos> asked_ns_;
  Stall known_;
  std::optional<format::StoredStall> written_;
  ProgressDetector progress_;
  Nanos sample_due_ns_ = 0;
  format::StallWork work_;
};

}  // namespace stepscope
