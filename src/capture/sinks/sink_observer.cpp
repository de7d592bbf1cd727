#include "capture/sinks/sink_observer.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <stdexcept>
#include <system_error>

#include "capture/session/ranks.hpp"
#include "capture/session/session.hpp"
#include "capture/sinks/sink_queue.hpp"

namespace stepscope {
namespace {

class SinkObserver final : public Observer,
                           public Collector,
                           public std::enable_shared_from_this<SinkObserver> {
 public:
  explicit SinkObserver(SinkOptions options) : options_(std::move(options)) {
    if (options_.dir.empty()) throw std::invalid_argument("log_dir must not be empty");
    check_every(options_.every);
    check_ranks(options_.ranks);
  }

  void on_train_begin(Run& run) override {
    session_ = &Session::of(run);
    dir_ = absolute_path(options_.dir);
    latest_.reset();
    restart_.reset();
    session_->collectors().add_for_observer(shared_from_this());
    if (session_->is_open()) on_open();
  }

  void on_open() override {
    const int rank = session_->rank();
    if (queue_ || !includes(options_.ranks, rank)) return;
    const bool alone = options_.ranks == std::vector{0};
    try {
      queue_.emplace(options_.name,
                     options_.open(alone ? dir_ : dir_ / fmt::format("rank{}", rank)),
                     session_->diagnostics());
    } catch (const std::system_error& error) {
      session_->warn_and_record(options_.name,
                                fmt::format("no curves are written: {}", error.what()));
    }
  }

  // An attempt's first step is a restart, and so is a step back to a checkpoint, whether or not
  // the sink gets that step.
  void on_step_ending(Nanos /*now*/) override {
    const std::int64_t step = session_->step();
    if (!latest_ || step <= *latest_) restart_ = std::min(step, restart_.value_or(step));
    latest_ = step;
  }

  bool wants_step(std::int64_t step) override {
    const bool due = step % options_.every == 0 || session_->is_marked_as_logged();
    return due && (queue_ || !session_->is_open());
  }

  void on_step_end(const Info& info) override {
    if (!queue_) return;
    // Steps from before the step back may still be arriving.
    if (restart_ && (!written_ || info.step <= *written_ || info.step == latest_)) restart();
    written_ = info.step;
    queue_->add(SinkRecord::Kind::kStep, with_recorded_names(info));
  }

  void on_display(const Info& info) override {
    if (!queue_) return;
    if (!latest_) {
      restart_ = info.step;
      latest_ = info.step - 1;
    }
    if (restart_) restart();
    queue_->add(SinkRecord::Kind::kDisplay, with_recorded_names(info));
  }

  void on_train_end(Run& /*run*/) override {
    session_->collectors().remove(*this);
    if (queue_ && restart_ && written_) restart();
    if (queue_) session_->wait([this] { queue_->finish(); });
    queue_.reset();
    written_.reset();
  }

 private:
  const Info& with_recorded_names(const Info& info) {
    const Recorder& recorder = session_->recorder();
    if (!recorder.has_redacted_names()) return info;
    redacted_ = info;
    for (auto& metric : redacted_.metrics) metric.first = recorder.recorded_name(metric.first);
    for (auto& phase : redacted_.phases) phase.first = recorder.recorded_name(phase.first);
    return redacted_;
  }

  void restart() {
    queue_->add(SinkRecord::Kind::kRestart,
                {.step = std::exchange(restart_, std::nullopt).value_or(0)});
  }

  SinkOptions options_;
  Session* session_ = nullptr;
  fs::path dir_;
  Info redacted_;
  std::optional<SinkQueue> queue_;
  std::optional<std::int64_t> latest_;   // the last step that ended
  std::optional<std::int64_t> written_;  // the last step that was queued
  std::optional<std::int64_t> restart_;  // a restart that is still to be queued
};

}  // namespace

std::shared_ptr<Observer> make_sink_observer(SinkOptions options) {
  return std::make_shared<SinkObserver>(std::move(options));
}

}  // namespace stepscope
