#include "stepscope/run.hpp"

#include <cstdlib>
#include <exception>

#include "base/host.hpp"
#include "run/run_dir.hpp"
#include "run/session.hpp"

namespace stepscope {
namespace {

// std::exit() destroys no local Run, and its recording would look killed.
void close_at_exit(const std::shared_ptr<Session>& session) {
  static auto& latest = *new std::weak_ptr<Session>;
  [[maybe_unused]] static const int registered = std::atexit([] {
    if (const auto open = latest.lock(); open && open->on_training_thread()) open->close({});
  });
  latest = session;
}

}  // namespace

PhaseScope::~PhaseScope() {
  if (token_ == 0) return;
  const Nanos now = monotonic_ns();
  if (std::uncaught_exceptions() > 0) [[unlikely]] {
    session_->note_unwinding(session_);  // The exception itself is out of reach here.
  }
  session_->leave(token_, now);
}

Run::Run(const RunOptions& options) : exceptions_at_start_(std::uncaught_exceptions()) {
  if (!options.enabled || environment_flag(variable::kDisable)) return;
  session_ = Session::start({.dir = choose_run_dir(options.dir, false),
                             .first_step = options.first_step,
                             .strict = options.strict});
  session_->open();
  close_at_exit(session_);
  session_->raise_if_strict();
  session_->begin_first_step(monotonic_ns());
}

Run::~Run() {
  if (!session_) return;
  if (std::uncaught_exceptions() > exceptions_at_start_) {
    session_->close(
        {format::Outcome::kFailed, "exception", "a C++ exception left the Run's scope"});
  } else {
    session_->close({});
  }
}

PhaseScope Run::phase(std::string_view name) {
  return {session_.get(), session_ ? session_->enter(name) : 0};
}

PhaseScope Run::paused() { return phase(kBuiltinNames[kPaused]); }

void Run::log(std::string_view name, double value) {
  if (session_) session_->log(name, value);
}

void Run::step(std::initializer_list<std::pair<std::string_view, double>> work) {
  if (!session_) return;
  session_->train_on_this_thread();
  session_->end_step(monotonic_ns(), work);
  session_->raise_if_strict();
}

void Run::set_step(std::int64_t step) {
  if (session_) session_->set_step(step);
}

void Run::close() {
  if (!session_) return;
  session_->close({});
  session_->raise_if_strict();
}

std::filesystem::path Run::dir() const { return session_ ? session_->dir() : fs::path(); }

}  // namespace stepscope
