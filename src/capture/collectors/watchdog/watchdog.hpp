#pragma once

#include "capture/collectors/watchdog/stall_keeper.hpp"
#include "capture/collectors/watchdog/unplanned_windows.hpp"
#include "capture/record/row_file.hpp"
#include "capture/windows/op_spill.hpp"

namespace stepscope {

// The thread that watches training from beside it. It beats the heart, has stacks read when a step
// overruns or stalls, stores the workers' fetches and open windows, and carries requests for
// windows. It never takes the GIL, so it works whatever the job does.
class Watchdog {
 public:
  // The session is open. `stacks` is null without an interpreter.
  Watchdog(Session& session, StackReader* stacks, CaptureMailbox& mailbox);

  void start() { thread_.start(); }

  void wake() { thread_.wake(); }

  // Writes what is left.
  void stop();

 private:
  void make_round();
  Nanos watch_overrun(Nanos now);
  void store_fetches();
  void carry_mail(Nanos now);
  void guard(const std::function<void()>& work);

  Session& session_;
  std::shared_ptr<Troubles> troubles_;
  StackReader* stacks_;
  CaptureMailbox& mailbox_;
  fs::path dir_;

  StallKeeper stalls_;
  Nanos watched_step_start_ns_ = 0;
  Nanos next_sample_ns_ = 0;
  RowFile<format::Fetch> fetches_;
  std::uint64_t next_fetch_ = 0;
  std::uint64_t lost_fetches_ = 0;
  Spiller spiller_;
  Nanos next_poll_ns_ = 0;
  std::optional<std::int64_t> request_id_;
  BackgroundThread thread_;
};

// How long it may take a running job to see a request.
inline Nanos capture_poll_period(Storage storage) {
  // On a shared file system, a thousand ranks' questions add up.
  return storage == Storage::kMirrored ? kSecond : kSecond / 10;
}

}  // namespace stepscope
