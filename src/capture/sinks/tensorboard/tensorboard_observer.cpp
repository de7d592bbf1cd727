#include "stepscope/tensorboard_observer.hpp"

#include <fmt/format.h>

#include "capture/session/ranks.hpp"
#include "capture/session/session.hpp"
#include "capture/sinks/tensorboard/curve_writer.hpp"

namespace stepscope {
namespace {

class CurveObserver final : public Observer, public StepListener {
 public:
  explicit CurveObserver(TensorBoardOptions options) : options_(std::move(options)) {
    if (options_.log_dir.empty()) throw std::invalid_argument("log_dir must not be empty");
    check_every(options_.every);
    check_ranks(options_.ranks);
  }

  void on_train_begin(Run& run) override {
    session_ = &Session::of(run);
    dir_ = absolute_path(options_.log_dir);
    latest_.reset();
    restart_.reset();
    session_->observers().add(*this);
    if (session_->is_open()) on_open();
  }

  void on_open() override {
    const int rank = session_->rank();
    if (writer_ || !includes(options_.ranks, rank)) return;
    const bool alone = options_.ranks == std::vector{0};
    try {
      writer_.emplace(alone ? dir_ : dir_ / fmt::format("rank{}", rank), session_->troubles());
    } catch (const std::system_error& error) {
      session_->trouble("tensorboard", fmt::format("no curves are written: {}", error.what()));
    }
  }

  // The attempt's first step supersedes what follows it, whether or not it is written itself. So
  // does a step back to a checkpoint.
  void on_step_ending(Nanos /*now*/) override {
    const std::int64_t step = session_->step();
    if (!latest_ || step <= *latest_) restart_ = std::min(step, restart_.value_or(step));
    latest_ = step;
  }

  bool wants_step(std::int64_t step) override {
    const bool due = step % options_.every == 0 || session_->is_marked_as_logged();
    return due && (writer_ || !session_->is_open());
  }

  void on_step_end(const Info& info) override {
    if (!writer_) return;
    // Steps from before the step back may still be arriving.
    if (restart_ && (!written_ || info.step <= *written_ || info.step == latest_)) restart();
    written_ = info.step;
    writer_->add_step(with_recorded_names(info));
  }

  void on_display(const Info& info) override {
    if (!writer_) return;
    if (!latest_) {
      restart_ = info.step;
      latest_ = info.step - 1;
    }
    if (restart_) restart();
    writer_->add_display(with_recorded_names(info));
  }

  void on_train_end(Run& /*run*/) override {
    session_->observers().remove(*this);
    if (writer_ && restart_ && written_) restart();
    if (writer_) session_->wait([this] { writer_->finish(); });
    writer_.reset();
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

  void restart() { writer_->restart_at(std::exchange(restart_, std::nullopt).value_or(0)); }

  TensorBoardOptions options_;
  Session* session_ = nullptr;
  fs::path dir_;
  Info redacted_;
  std::optional<CurveWriter> writer_;
  std::optional<std::int64_t> latest_;   // step to end
  std::optional<std::int64_t> written_;  // the last step that was
  std::optional<std::int64_t> restart_;  // that is still to be written
};

}  // namespace

TensorBoardObserver::TensorBoardObserver(const TensorBoardOptions& options)
    : BuiltinObserver(std::make_shared<CurveObserver>(options)) {}

}  // namespace stepscope
