#include "stepscope/run.hpp"

#include <cxxabi.h>

#include <algorithm>
#include <cstdlib>
#include <exception>

#include "api/wiring.hpp"
#include "base/host.hpp"
#include "base/log.hpp"
#include "capture/session/run_dir.hpp"
#include "capture/session/session.hpp"
#include "capture/windows/window_observer.hpp"

namespace stepscope {
namespace {

// A C++ program's operators come from the bridge that it links, if any.
Frontend cpp_frontend() {
  return {
      .scheduled_engines = [](int /*rank*/) { return linked_engines(false, kDefaultMaxEvents); },
      .on_demand_engines =
          [](int /*rank*/, bool /*automatic*/, std::int64_t max_events) {
            return linked_engines(false, max_events);
          }};
}

// std::exit() destroys no local Run, and its recording would look killed.
void close_at_exit(const std::shared_ptr<Session>& session) {
  static auto& latest = *new std::weak_ptr<Session>;
  [[maybe_unused]] static const int registered = std::atexit([] {
    if (const auto open = latest.lock(); open && open->on_training_thread()) open->close({});
  });
  latest = session;
}

// std::uncaught_exceptions() > 0, without the three calls that it takes to find the count.
bool is_unwinding() noexcept {
  struct Exceptions {  // __cxa_eh_globals of the Itanium C++ ABI
    void* caught;
    unsigned uncaught;
  };
  thread_local const Exceptions* exceptions = nullptr;
  if (exceptions == nullptr) [[unlikely]] {
    exceptions = reinterpret_cast<const Exceptions*>(abi::__cxa_get_globals());
  }
  return exceptions->uncaught > 0;
}

}  // namespace

PhaseScope::~PhaseScope() {
  if (token_ == 0) return;
  const Nanos now = monotonic_ns();
  if (is_unwinding()) [[unlikely]] {
    session_->note_unwinding(session_);  // The exception itself is out of reach here.
  }
  session_->leave(token_, now);
}

Run::Run(const RunOptions& options) : exceptions_at_start_(std::uncaught_exceptions()) {
  if (std::ranges::count(options.observers, nullptr) > 0) {
    throw std::invalid_argument("observers holds a null pointer");
  }
  if (!options.enabled || environment_flag(variable::kDisable)) return;
  auto observers = options.observers;
  const Frontend frontend = cpp_frontend();
  add_launched_observers(observers, frontend);
  owned_ = start_session({.dir = choose_run_dir(options.dir, false),
                          .first_step = options.first_step,
                          .strict = options.strict},
                         frontend);
  session_ = owned_.get();
  session_->open();
  close_at_exit(owned_);
  session_->observers().begin(std::move(observers));
  try {
    session_->raise_errors();
  } catch (...) {
    session_->close({format::Outcome::kFailed, "exception", "the Run could not be opened"});
    throw;
  }
  session_->begin_first_step(monotonic_ns());
}

Run::~Run() {
  if (!owned_) return;
  if (std::uncaught_exceptions() > exceptions_at_start_) {
    session_->close(
        {format::Outcome::kFailed, "exception", "a C++ exception left the Run's scope"});
    return;
  }
  try {
    close();
  } catch (const std::exception& error) {
    warn(error.what());
  } catch (...) {
    warn("an observer failed while the run closed");
  }
}

PhaseScope Run::phase(std::string_view name) {
  return {session_, session_ != nullptr ? session_->enter(name) : 0};
}

PhaseScope Run::paused() { return phase(kBuiltinNames[kPaused]); }

void Run::log(std::string_view name, double value) {
  if (session_ != nullptr) session_->log(name, value);
}

void Run::step(std::initializer_list<std::pair<std::string_view, double>> work) {
  if (session_ == nullptr) return;
  session_->train_on_this_thread();
  session_->end_step(monotonic_ns(), work);
  session_->deliver_steps();
  session_->raise_errors();
}

void Run::display(std::initializer_list<std::pair<std::string_view, double>> metrics) {
  if (session_ == nullptr) return;
  Metrics shown;
  for (const auto& [name, number] : metrics) session_->set_metric(shown, name, number);
  session_->display(std::move(shown));
  session_->raise_errors();
}

void Run::checkpoint(const std::filesystem::path& path) {
  if (session_ == nullptr) return;
  session_->checkpoint(path);
  session_->raise_errors();
}

void Run::set_step(std::int64_t step) {
  if (session_ == nullptr) return;
  session_->set_step(step);
  session_->raise_errors();
}

int Run::rank() const { return session_ != nullptr ? session_->rank() : 0; }

void Run::close() {
  if (session_ == nullptr) return;
  session_->close({});
  session_->raise_errors();
}

std::filesystem::path Run::dir() const {
  return session_ != nullptr ? session_->dir() : fs::path();
}

}  // namespace stepscope
