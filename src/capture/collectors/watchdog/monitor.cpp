#include "capture/collectors/watchdog/monitor.hpp"

#include <fmt/format.h>

#include "capture/collectors/watchdog/slow_steps.hpp"
#include "capture/collectors/watchdog/watchdog.hpp"

namespace stepscope {
namespace {

class Monitor final : public StepListener {
 public:
  Monitor(Session& session, std::unique_ptr<Interpreter> interpreter, UnplannedEngines engines)
      : session_(session),
        stacks_(interpreter ? std::make_unique<StackReader>(std::move(interpreter),
                                                            session.recorder().ring())
                            : nullptr),
        slow_steps_(session, stacks_.get()),
        windows_(session, std::move(engines), mailbox_) {}
  Monitor(const Monitor&) = delete;
  Monitor& operator=(const Monitor&) = delete;

  ~Monitor() override {
    if (!watchdog_) return;
    // An exception that left the destructor would abort the job.
    Troubles& troubles = *session_.troubles();
    troubles.guard("last window", "the last window is not saved", [this] { windows_.finish(); });
    troubles.guard("threads", "watching did not end in order", [this] {
      session_.wait([this] {
        watchdog_->stop();
        if (stacks_) stacks_->stop();
      });
    });
  }

  void on_open() override {
    if (session_.attempt_dir().empty()) return;
    watchdog_.emplace(session_, stacks_.get(), mailbox_);
    try {
      if (stacks_) {
        stacks_->set_training_thread(::pthread_self());
        session_.wait([this] { stacks_->start(); });
      }
      watchdog_->start();
    } catch (const std::system_error& error) {
      session_.trouble("threads", fmt::format("stalls are not watched: {}", error.what()));
    }
  }

  void on_step_ending(Nanos now) override {
    if (!watchdog_) return;
    if (stacks_) stacks_->set_training_thread(::pthread_self());
    if (slow_steps_.on_step_ending(now)) windows_.note_slow_step(session_.steps_ended());
    if ((session_.ended_step().flags & format::kProfiled) != 0) watchdog_->wake();
  }

  void on_step_timed(const DeviceStep& step) override {
    if (watchdog_ && slow_steps_.on_step_timed(step)) windows_.note_slow_step(step.ordinal);
  }

  void on_next_step() override { windows_.on_next_step(); }
  void on_renumbered() override { windows_.on_renumbered(); }

 private:
  Session& session_;
  std::unique_ptr<StackReader> stacks_;
  CaptureMailbox mailbox_;
  SlowSteps slow_steps_;
  UnplannedWindows windows_;
  std::optional<Watchdog> watchdog_;
};

}  // namespace

void attach_monitor(Session& session, std::unique_ptr<Interpreter> interpreter,
                    UnplannedEngines engines) {
  const auto monitor =
      std::make_shared<Monitor>(session, std::move(interpreter), std::move(engines));
  session.keep(monitor);
  session.observers().add(*monitor);
}

}  // namespace stepscope
