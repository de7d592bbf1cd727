#include "capture/windows/native_engine.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include "capture/windows/native_capture.hpp"
#include "stepscope/error.hpp"

namespace stepscope {
namespace {

class NativeEngine final : public Engine {
 public:
  NativeEngine(const StepscopeBridge& bridge, bool record_shapes, std::shared_ptr<OpBudget> budget)
      : bridge_(bridge),
        record_shapes_(record_shapes),
        log_(std::make_shared<OpLog>(std::move(budget))) {}
  NativeEngine(const NativeEngine&) = delete;
  NativeEngine& operator=(const NativeEngine&) = delete;
  ~NativeEngine() override { detach(); }

  Traits traits() const override { return {}; }

  void start() override {
    first_ = OpLog::read_clocks();
    set_paused(false);
    unsaved_ = Unsaved::offer(log_, first_);
  }

  void begin_step(std::int64_t step) override {
    if (attached_) thread_ = log_->join();
    marks_.push_back({step, thread_, OpLog::now(), 0});
  }

  void end_step() override { marks_.back().end = OpLog::now(); }

  void set_paused(bool paused) override {
    if (paused) return detach();
    if (attached_) return;
    if (!log_->start()) throw Error("another window is being recorded in this process");
    thread_ = log_->join();
    bridge_.attach(&OpLog::kCore, record_shapes_ ? 1 : 0);
    attached_ = true;
  }

  std::shared_ptr<const Capture> stop(Tail tail) override {
    detach();
    const TickScale::Reading last = OpLog::read_clocks();
    return make_native_capture({log_, &bridge_, std::move(marks_), tail, last.ticks,
                                TickScale(first_, last), record_shapes_, unsaved_});
  }

 private:
  void detach() {
    // In a forked child torch's lock on its callbacks may be held for good.
    if (!std::exchange(attached_, false) || ::getpid() != pid_) return;
    bridge_.detach();
    log_->stop();
  }

  const StepscopeBridge& bridge_;
  bool record_shapes_;
  std::shared_ptr<OpLog> log_;
  pid_t pid_ = ::getpid();
  bool attached_ = false;
  std::size_t thread_ = 0;
  TickScale::Reading first_;
  std::vector<StepMark> marks_;
  std::shared_ptr<Unsaved> unsaved_;
};

}  // namespace

std::unique_ptr<Engine> make_native_engine(const StepscopeBridge& bridge, bool record_shapes,
                                           std::shared_ptr<OpBudget> budget) {
  return std::make_unique<NativeEngine>(bridge, record_shapes, std::move(budget));
}

std::shared_ptr<OpBudget> make_op_budget(std::int64_t max_events) {
  if (max_events < 1) {
    throw std::invalid_argument(fmt::format("max_events must be at least 1, not {}", max_events));
  }
  return std::make_shared<OpBudget>(max_events);
}

}  // namespace stepscope
