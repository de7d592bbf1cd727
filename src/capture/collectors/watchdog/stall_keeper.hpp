#pragma once

#include "capture/collectors/watchdog/stack_reader.hpp"
#include "capture/collectors/watchdog/work_signs.hpp"
#include "capture/session/session.hpp"
#include "format/layout.hpp"
#include "format/stall_file.hpp"

namespace stepscope {

// Stores what the process is doing once its training thread has stood still for a second, and
// again at growing intervals. It is the watchdog thread's.
class StallKeeper {
 public:
  // `stacks` is null without an interpreter.
  StallKeeper(Session& session, StackReader* stacks)
      : session_(session), stacks_(stacks), path_(session.attempt_dir() / format::kStallFile) {}

  // Throws Error.
  void check(Nanos now);

 private:
  void watch_work(Nanos now);
  void write();
  void take_answer(const StackReader::Sample& sample);
  void store(Nanos now, bool answered);

  Session& session_;
  StackReader* stacks_;
  fs::path path_;
  File file_;
  std::uint64_t stored_ = 0;

  // Of the time since the training thread last moved.
  Nanos moved_ns_ = 0;
  Nanos due_ns_ = 0;
  std::optional<Nanos> asked_ns_;
  Stall known_;
  std::optional<format::StoredStall> written_;
  WorkSigns signs_;
  Nanos sample_due_ns_ = 0;
  format::StallWork work_;
};

}  // namespace stepscope
