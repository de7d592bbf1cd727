#pragma once

#include <algorithm>
#include <deque>
#include <exception>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "capture/session/device_timeline.hpp"
#include "format/records.hpp"
#include "stepscope/observer.hpp"
#include "stepscope/run.hpp"

namespace stepscope {

class Session;

// A number that is on its way, from a device or from another thread.
class PendingNumber {
 public:
  virtual ~PendingNumber() = default;
  virtual bool is_ready() = 0;                // Never waits.
  virtual std::optional<double> value() = 0;  // Empty if the number does not exist.
};

// Numbers by name, some of which may not have arrived. Setting a name again replaces its number.
struct Metrics {
  struct Late {
    NameId name;
    std::unique_ptr<PendingNumber> number;
  };

  void set(NameId name, double number);
  void set(NameId name, std::unique_ptr<PendingNumber> number);
  bool empty() const { return known.empty() && late.empty(); }

  std::vector<format::Value> known;
  std::vector<Late> late;
};

// Calls a session's observers in order, each step once its times and metrics have arrived.
// The first error ends all observers, and only raise_error() throws it.
class Observers {
 public:
  explicit Observers(Session& session) : session_(session), run_(session) {}

  void begin(std::vector<std::shared_ptr<Observer>> observers);

  // Delivers the queued events, then ends the observers. Later calls do nothing.
  void end(bool failed);

  bool empty() const { return begun_.empty(); }

  // Throws the first error, once. It does not while observers are being ended: one of them may be
  // the caller, and would take the error for its own.
  void raise_error() {
    if (error_ && !ending_) throw_error();
  }

  // Keeps the error for raise_error(), and ends the observers.
  void fail(const std::exception_ptr& error);

  bool wants_step_in_progress();
  void forget_recipients() { recipients_.reset(); }

  // Until release(), metrics can be added to the step.
  void step_ended(std::uint32_t ordinal, Info info, Metrics& metrics, bool awaits_device);

  // A step that awaits the device is held back until its times there replace the host's.
  void step_timed(const DeviceStep& step);
  bool awaits_device() const { return std::ranges::count(queue_, true, &Event::awaits_device) > 0; }
  void stop_awaiting_device();

  // The metrics of the last step to end, if an observer wants that step and it is still held.
  Metrics* held_metrics();

  void display(std::int64_t step, Metrics metrics);
  void checkpoint(std::int64_t step, const std::filesystem::path& path);

  // Releases the held steps, and delivers in order the events that wait for nothing more.
  void release() {
    if (!queue_.empty()) release_queue();
  }

 private:
  using Recipients = std::vector<bool>;  // an element for each of begun_

  struct Event {
    void (Observer::*call)(const Info&);
    Info info;
    Metrics metrics;
    Recipients recipients = {};  // empty for all
    std::optional<std::uint32_t> ordinal = {};
    bool held = false;
    bool awaits_device = false;
  };

  template <typename Work>
  void guard(Work&& work) {
    try {
      work();
    } catch (...) {
      fail(std::current_exception());
    }
  }

  [[noreturn]] void throw_error();
  void release_queue();
  void deliver();
  bool collect_late(Event& event, bool give_up);
  void wait_for_late(Nanos timeout);

  Session& session_;
  Run run_;
  std::vector<std::shared_ptr<Observer>> begun_;
  std::optional<Recipients> recipients_;  // of the step in progress
  std::deque<Event> queue_;
  bool delivering_ = false;
  bool ending_ = false;
  std::exception_ptr error_;
};

}  // namespace stepscope
