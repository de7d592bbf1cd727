#include "capture/session/observers.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <thread>

#include "capture/session/session.hpp"

namespace stepscope {
namespace {

// A device that never answers must not hold up the observers, or the end of the job, for ever.
constexpr std::size_t kMostQueuedEvents = 4096;
constexpr Nanos kTimeoutAtEnd = 30 * kSecond;
constexpr Nanos kTimeoutAfterFailure = 2 * kSecond;

}  // namespace

void Metrics::set(NameId name, double number) {
  if (!late.empty()) std::erase_if(late, [&](const Late& other) { return other.name == name; });
  const auto found = std::ranges::find(known, format::Word{name}, &format::Value::name);
  if (found == known.end()) {
    known.push_back({name, number});
  } else {
    found->number = number;
  }
}

void Metrics::set(NameId name, std::unique_ptr<PendingNumber> number) {
  std::erase_if(late, [&](const Late& other) { return other.name == name; });
  late.push_back({name, std::move(number)});
}

void Observers::begin(std::vector<std::shared_ptr<Observer>> observers) {
  for (std::shared_ptr<Observer>& observer : observers) {
    if (error_) break;
    guard([&] {
      observer->on_train_begin(run_);
      begun_.push_back(std::move(observer));
    });
  }
  // If a collector failed inside the last on_train_begin(), that observer has not been ended yet.
  if (error_) end(true);
}

void Observers::throw_error() { std::rethrow_exception(std::exchange(error_, nullptr)); }

void Observers::fail(const std::exception_ptr& error) {
  if (!error_) error_ = error;
  // The late numbers of queued steps are still written to the run, but no observer gets them.
  for (Event& event : queue_) event.call = nullptr;
  end(true);
}

void Observers::end(bool failed) {
  stop_awaiting_device();
  if (!delivering_) {
    wait_for_late(failed ? kTimeoutAfterFailure : kTimeoutAtEnd);
    release();
  }
  recipients_.reset();
  const bool outer = std::exchange(ending_, true);
  for (const auto& observer : std::exchange(begun_, {})) {
    try {
      observer->on_train_end(run_);
    } catch (...) {
      if (!error_) error_ = std::current_exception();
    }
  }
  ending_ = outer;
}

bool Observers::wants_step_in_progress() {
  if (begun_.empty()) return false;
  if (!recipients_) {
    Recipients recipients;
    for (std::size_t i = 0; i < begun_.size(); ++i) {
      const auto observer = begun_[i];
      guard([&] { recipients.push_back(observer->wants_step(session_.step())); });
    }
    if (begun_.empty()) return false;
    recipients_ = std::move(recipients);
  }
  return std::find(recipients_->begin(), recipients_->end(), true) != recipients_->end();
}

void Observers::step_ended(std::uint32_t ordinal, Info info, Metrics& metrics, bool awaits_device) {
  if (!recipients_) return;
  queue_.push_back({&Observer::on_step_end,
                    std::move(info),
                    {metrics.known, std::exchange(metrics.late, {})},
                    std::move(*recipients_),
                    ordinal,
                    true,
                    awaits_device});
}

void Observers::step_timed(const DeviceStep& step) {
  for (Event& event : queue_) {
    if (event.ordinal > step.ordinal) return;
    event.awaits_device = false;
    if (event.ordinal != step.ordinal) continue;
    Info& info = event.info;
    info.duration_ns = 0;
    info.phases.clear();
    for (const auto& [name, ns] : step.phases) {
      info.phases.emplace_back(session_.name_of(static_cast<NameId>(name)), ns);
      info.duration_ns += info.phases.back().second;
    }
  }
}

void Observers::stop_awaiting_device() {
  for (Event& event : queue_) event.awaits_device = false;
}

Metrics* Observers::held_metrics() {
  // Displays may have queued up behind it.
  const auto step = std::find_if(queue_.rbegin(), queue_.rend(),
                                 [](const Event& event) { return event.ordinal.has_value(); });
  return step != queue_.rend() && step->held ? &step->metrics : nullptr;
}

void Observers::display(std::int64_t step, Metrics metrics) {
  if (begun_.empty()) return;
  queue_.push_back({&Observer::on_display, {.step = step}, std::move(metrics)});
  deliver();
}

void Observers::checkpoint(std::int64_t step, const std::filesystem::path& path) {
  if (begun_.empty()) return;
  queue_.push_back({&Observer::on_checkpoint, {.step = step, .path = path}, {}});
  deliver();
}

void Observers::release_queue() {
  for (auto event = queue_.rbegin(); event != queue_.rend(); ++event) {
    if (event->ordinal && !std::exchange(event->held, false)) break;
  }
  deliver();
}

// An observer may log, step or close the run, so nothing here is held across a call of one.
void Observers::deliver() {
  if (std::exchange(delivering_, true)) return;
  while (!queue_.empty() && !queue_.front().held) {
    const bool give_up = queue_.size() > kMostQueuedEvents;
    if (queue_.front().awaits_device && !give_up) break;
    if (!collect_late(queue_.front(), give_up)) break;
    Event event = std::move(queue_.front());
    queue_.pop_front();
    event.info.metrics.reserve(event.metrics.known.size());
    for (const auto& [name, number] : event.metrics.known) {
      event.info.metrics.emplace_back(session_.name_of(static_cast<NameId>(name)), number);
    }
    for (std::size_t i = 0; event.call != nullptr && i < begun_.size(); ++i) {
      if (!event.recipients.empty() && (i >= event.recipients.size() || !event.recipients[i]))
        continue;
      const auto observer = begun_[i];
      guard([&] { ((*observer).*event.call)(event.info); });
    }
  }
  delivering_ = false;
}

// Returns whether the event waits for nothing more.
bool Observers::collect_late(Event& event, bool give_up) {
  auto& late = event.metrics.late;
  if (late.empty()) return true;
  if (session_.device().is_capturing() && !give_up) return false;
  std::vector<format::Value> arrived;
  try {
    const auto is_ready = [](const Metrics::Late& each) { return each.number->is_ready(); };
    if (!std::ranges::all_of(late, is_ready)) {
      if (!give_up) return false;
      throw std::runtime_error("the device did not deliver them in time");
    }
    for (const auto& [name, number] : late) {
      if (const auto value = number->value()) arrived.push_back({name, *value});
    }
  } catch (const std::exception& error) {
    session_.warn_and_record(
        "late numbers",
        fmt::format("some metrics are missing from step {} on: {}", event.info.step, error.what()));
  }
  late.clear();
  for (const auto& [name, number] : arrived) event.metrics.set(static_cast<NameId>(name), number);
  if (event.ordinal) session_.write_late_metrics(*event.ordinal, arrived);
  return true;
}

void Observers::wait_for_late(Nanos timeout) {
  const Nanos deadline = monotonic_ns() + timeout;
  for (std::size_t i = 0; i < queue_.size();) {
    if (collect_late(queue_[i], monotonic_ns() > deadline)) {
      ++i;
    } else {
      session_.wait([] { std::this_thread::sleep_for(std::chrono::milliseconds(1)); });
    }
  }
}

}  // namespace stepscope
