#pragma once

#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "stepscope/observer.hpp"

namespace stepscope {

class Session;

struct RunOptions {
  /// Where to record. If empty: $STEPSCOPE_DIR, else a new folder in `stepscope-runs/`.
  /// Under `stepscope run`, its directory is used whatever is given here.
  std::filesystem::path dir = {};
  /// Are told of the run's life, in this order.
  std::vector<std::shared_ptr<Observer>> observers = {};
  /// The number of the first step.
  std::int64_t first_step = 0;
  /// If false, or with STEPSCOPE_DISABLE=1, there is no file, no thread and no observer.
  bool enabled = true;
  /// Throw Error from the constructor, step() and close() where stepscope would only warn.
  bool strict = false;
};

/// An open phase. It ends when this is destroyed, which must be before its Run is.
class [[nodiscard]] PhaseScope {
 public:
  PhaseScope(PhaseScope&& other) noexcept
      : session_(other.session_), token_(std::exchange(other.token_, 0)) {}
  PhaseScope& operator=(PhaseScope&&) = delete;
  ~PhaseScope();

 private:
  friend class Run;
  PhaseScope(Session* session, std::uint64_t token) : session_(session), token_(token) {}

  Session* session_;
  std::uint64_t token_;
};

/// Records a training loop.
///
/// The training thread is the one that made the Run or last called step(). phase() may be called
/// anywhere, and does nothing on other threads; all else is for one thread at a time.
/// A process has one recorder: a new Run closes one that is open.
class Run {
 public:
  /// The first step begins now.
  explicit Run(const RunOptions& options = {});
  Run(const Run&) = delete;
  Run& operator=(const Run&) = delete;
  /// Closes the run, as failed if an exception is unwinding the stack. What an observer throws
  /// now is only a warning: call close() to get it.
  ~Run();

  /// Time counts as the innermost open phase, and as `other` where there is none.
  PhaseScope phase(std::string_view name);

  /// Until the scope ends, time belongs to no step and step() does nothing.
  PhaseScope paused();

  /// Stores a number with the step in progress.
  void log(std::string_view name, double value);

  /// Ends a step and begins the next. `work` is what it did, as in `{{"samples", 32}}`.
  void step(std::initializer_list<std::pair<std::string_view, double>> work = {});

  /// Tells the observers of figures that were shown to the user, such as validation results.
  void display(std::initializer_list<std::pair<std::string_view, double>> metrics);

  /// Tells the observers that a checkpoint was saved.
  void checkpoint(const std::filesystem::path& path);

  /// Renumbers the step in progress, as after loading a checkpoint.
  void set_step(std::int64_t step);

  /// Later calls do nothing.
  void close();

  /// The run directory; empty if the run is disabled.
  std::filesystem::path dir() const;

  /// This process's rank in the job; 0 if the run is disabled.
  int rank() const;

 private:
  friend class Observers;
  friend class Session;

  // The view of a session that its observers get. It does not close it.
  explicit Run(Session& session) : session_(&session) {}

  std::shared_ptr<Session> owned_;
  Session* session_ = nullptr;
  int exceptions_at_start_ = 0;
};

}  // namespace stepscope
