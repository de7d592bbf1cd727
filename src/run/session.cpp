#include "run/session.hpp"

#include <fmt/format.h>
#include <pthread.h>

#include <algorithm>
#include <bit>
#include <stdexcept>

namespace stepscope {
namespace {

using format::Kind;
using format::Outcome;

constexpr const char* kDiskTopic = "disk";

// The open session. It is never destroyed behind a running program's back: not at exit, and not
// in a forked child, where its thread does not exist and its locks may be held.
std::shared_ptr<Session>*& open_session() {
  static auto* session = new std::shared_ptr<Session>;
  return session;
}

std::string disk_warning(std::string_view cause, std::string_view consequence) {
  return fmt::format("{}. {}. Free some space or choose another run directory.", cause,
                     consequence);
}

}  // namespace

std::shared_ptr<Session> Session::start(SessionOptions options) {
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, abandon_in_child);
  if (const std::shared_ptr<Session> earlier = *open_session()) {
    if (earlier->is_live()) {
      earlier->close({});
    } else {
      open_session() = new std::shared_ptr<Session>;  // It is our parent's.
    }
  }
  return *open_session() = std::shared_ptr<Session>(new Session(std::move(options)));
}

void Session::abandon_in_child() noexcept {
  if (Session* session = open_session()->get()) {
    session->owner_ = nullptr;
    session->recorder_.disown();
  }
}

Session::Session(SessionOptions options)
    : options_(std::move(options)),
      troubles_(options_.strict),
      recorder_([this](std::string_view cause) {
        const std::string message =
            disk_warning(cause, "Training goes on, but its steps may no longer be recorded");
        if (troubles_.report(kDiskTopic, message)) recorder_.ring().set_trouble(message);
      }),
      owner_(__builtin_thread_pointer()),
      step_(options_.first_step),
      step_start_(monotonic_ns()),
      stack_(recorder_.ring(), step_start_) {
  recorder_.ring().set_step(step_);
}

void Session::open_files() {
  if (!is_live()) return;
  opened_ = true;
  try {
    const auto setting =
        options_.describe ? options_.describe() : Setting{placement_from_environment(), {}};
    if (!setting) {
      owner_ = nullptr;
      return;
    }
    write_setting(recorder_, *setting);
    const int rank = recorder_.open(options_.dir, setting->placement.rank);
    if (!setting->placement.rank && rank > 0) {
      recorder_.write_note("no launcher gave this process a rank, so it took the first free one");
    }
  } catch (const std::exception& error) {
    give_up(error.what());
  }
}

void Session::create_dir() {
  try {
    create_run_dir(options_.dir);
  } catch (const Error& error) {
    give_up(error.what());
  }
}

void Session::give_up(std::string_view cause) {
  opened_ = true;
  troubles_.report(kDiskTopic, disk_warning(cause, "Nothing is recorded"));
  recorder_.discard();
}

void Session::reject_empty_name(std::string_view what) {
  throw std::invalid_argument(fmt::format("the name of a {} must not be empty", what));
}

void Session::warn_of_too_many_names() {
  trouble("names", fmt::format("more than {} different names of phases, metrics and work; new ones "
                               "are left out. Keep step numbers and ids out of names.",
                               kMaxNames));
}

void Session::note_unwinding(const void* exception) noexcept {
  if (std::exchange(exception_, exception) != exception) exception_phase_ = stack_.current();
}

// DeviceEvents may run Python, and so the collector, whose phase must not come back in here.
template <typename Work>
void Session::with_device(Work&& work) noexcept {
  if (std::exchange(device_busy_, true)) return;
  try {
    work();
  } catch (const std::exception& error) {
    device_.reset();
    options_.find_device = nullptr;
    trouble("device", fmt::format("device times stop at step {}: {}", step_, error.what()));
  }
  device_busy_ = false;
}

void Session::mark_device(Nanos now) noexcept {
  with_device([&] { device_->change_phase(stack_.current(), now); });
}

void Session::advance_device(Nanos now) {
  constexpr std::uint32_t kSearchPeriod = 1024;
  const bool search = std::has_single_bit(ordinal_) || ordinal_ % kSearchPeriod == 0;
  if (!device_ && !(search && options_.find_device && !capturing_)) return;
  with_device([&] {
    if (!device_) {
      auto events = options_.find_device();
      if (!events) return;
      device_ = std::make_unique<DeviceTimeline>(
          std::move(events), [this](std::uint32_t ordinal, std::span<const format::Value> phases) {
            recorder_.write_values(Kind::kDevicePhases, ordinal, phases);
          });
    }
    device_->end_step(ordinal_ - 1, stack_.current(), now);
  });
}

void Session::recharge_as_eval(const PhaseStack::Mark& since, Nanos now) {
  stack_.recharge_as_eval(since, now);
  if (device_) with_device([&] { device_->recharge_as_eval(since.time); });
}

void Session::set_capturing(bool capturing) {
  capturing_ = capturing;
  if (device_) device_->set_capturing(capturing);
}

void Session::begin_first_step(Nanos now) {
  stack_.charge(now);
  stack_.take_totals(phases_);
  step_start_ = now;
}

void Session::end_step(Nanos now, NamedNumbers work) {
  if (!is_live() || stack_.current() == kPaused) return;
  scratch_.clear();
  if (samples_ > 0) scratch_.push_back({kSamples, samples_});
  for (const auto& [name, amount] : work) set_value(scratch_, name, amount);

  stack_.charge(now);
  stack_.take_totals(phases_);
  recorder_.write_step({step_, step_start_, ordinal_, flags_, 0, 0}, phases_, scratch_);
  recorder_.write_values(Kind::kMetrics, ordinal_, metrics_);

  ++ordinal_;
  recorder_.ring().set_step(++step_);
  step_start_ = now;
  flags_ = 0;
  samples_ = 0;
  exception_ = nullptr;
  metrics_.clear();
  open();
  advance_device(now);
}

void Session::set_step(std::int64_t step) {
  if (!is_live()) return;
  step_ = step;
  recorder_.ring().set_step(step);
}

void Session::set_value(std::vector<format::Value>& values, std::string_view name, double number) {
  if (name.empty()) reject_empty_name("metric or a kind of work");
  const auto id = intern(name);
  if (!id) return;
  const auto found = std::ranges::find(values, format::Word{*id}, &format::Value::name);
  if (found == values.end()) {
    values.push_back({*id, number});
  } else {
    found->number = number;
  }
}

void Session::log(std::string_view name, double number) {
  if (is_live()) set_value(metrics_, name, number);
}

void Session::amend_last_step(Kind kind, NamedNumbers numbers) {
  if (!is_live() || ordinal_ == 0) return;
  scratch_.clear();
  for (const auto& [name, number] : numbers) set_value(scratch_, name, number);
  recorder_.write_values(kind, ordinal_ - 1, scratch_);
}

void Session::write_fact(std::string_view key, std::string_view value) {
  if (is_live()) recorder_.write_fact(key, value);
}

void Session::trouble(const std::string& topic, const std::string& message) {
  if (is_live() && troubles_.report(topic, message)) recorder_.write_note(message);
}

void Session::close(const Ending& ending) {
  if (!is_live()) return;
  if (device_) with_device([&] { device_->collect(); });
  if (device_ && device_->steps_over_limit() > 0) {
    recorder_.write_note(fmt::format(
        "{} steps have no device times: they changed phase more than {} times, or the device was "
        "too far behind",
        device_->steps_over_limit(), DeviceTimeline::kMaxMarksPerStep));
  }
  if (ordinal_ > 0) recorder_.write_values(Kind::kFinalMetrics, ordinal_ - 1, metrics_);
  if (exception_ != nullptr) recorder_.ring().set_phase(exception_phase_);
  owner_ = nullptr;
  finished_ = ending.outcome == Outcome::kFinished;
  device_.reset();
  options_.describe = nullptr;
  options_.find_device = nullptr;
  recorder_.close(ending.outcome, ending.kind, ending.message);
  if (open_session()->get() == this) open_session()->reset();  // Our caller still holds us.
}

void Session::correct_ending(int exit_status) {
  if (!finished_) return;
  recorder_.say_goodbye(Outcome::kFailed, "exit", fmt::format("status {}", exit_status));
}

}  // namespace stepscope
