#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

namespace stepscope {

class Run;

/// What an observer is told. The names are valid until the run closes.
struct Info {
  std::int64_t step = 0;
  /// Of a step or a display, in the order in which they were first logged.
  std::vector<std::pair<std::string_view, double>> metrics = {};
  /// Of a step. The phases are in nanoseconds too, and sum to the duration. Where an
  /// accelerator has timed the step, these are its times.
  std::int64_t duration_ns = 0;
  std::vector<std::pair<std::string_view, std::int64_t>> phases = {};
  /// Of a checkpoint.
  std::filesystem::path path = {};
};

/// Is told of a run's life, on the training thread, in the order of the run's list.
///
/// Each observer whose on_train_begin() returned gets on_train_end() exactly once. If a call
/// throws, all observers are ended and the exception leaves the Run's call.
class Observer {
 public:
  virtual ~Observer() = default;

  virtual void on_train_begin(Run& /*run*/) {}

  /// Asked once for each step. If false, there is no on_step_end() for it.
  virtual bool wants_step(std::int64_t /*step*/) { return true; }

  /// In step order, perhaps some steps late, and always before on_train_end().
  virtual void on_step_end(const Info& /*info*/) {}

  virtual void on_display(const Info& /*info*/) {}
  virtual void on_checkpoint(const Info& /*info*/) {}
  virtual void on_train_end(Run& /*run*/) {}
};

/// The base of stepscope's own observers. They warn of their failures instead of throwing, and
/// each serves one run at a time.
class BuiltinObserver : public Observer {
 public:
  void on_train_begin(Run& run) override { inner_->on_train_begin(run); }
  bool wants_step(std::int64_t step) override { return inner_->wants_step(step); }
  void on_step_end(const Info& info) override { inner_->on_step_end(info); }
  void on_display(const Info& info) override { inner_->on_display(info); }
  void on_train_end(Run& run) override { inner_->on_train_end(run); }

 protected:
  explicit BuiltinObserver(std::shared_ptr<Observer> inner) : inner_(std::move(inner)) {}

 private:
  std::shared_ptr<Observer> inner_;
};

/// Ranks by number, or all of them.
using Ranks = std::optional<std::vector<int>>;
inline constexpr std::nullopt_t kAllRanks = std::nullopt;

}  // namespace stepscope
