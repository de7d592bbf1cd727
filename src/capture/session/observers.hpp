#pragma once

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
class LateNumber {
 public:
  virtual ~LateNumber() = default;
  virtual bool is_ready() = 0;                // Never waits.
  virtual std::optional<double> value() = 0;  // Nothing if it turned out not to exist.
};

// Numbers by name, some of which may not have arrived. Of two with one name, the later holds.
struct Metrics {
  struct Late {
    NameId name;
    std::unique_ptr<LateNumber> number;
  };

  void set(NameId name, double number);
  void set(NameId name, std::unique_ptr<LateNumber> number);
  bool empty() const { return known.empty() && late.empty(); }

  std::vector<format::Value> known;
  std::vector<Late> late;
};

// Follows steps as they happen, which an Observer cannot: it may be told of them late.
class StepListener {
 public:
  virtual ~StepListener() = default;

  // The rank is known, and the files exist or never will.
  virtual void on_open() {}

  // What it logs still goes with the step.
  virtual void on_step_ending(Nanos /*now*/) {}

  // Later, for a step that ended with kAwaitsDevice, unless the device fails.
  virtual void on_step_timed(const DeviceStep& /*step*/) {}

  // After a step has ended, at the first moment at which torch's ranges allow it.
  virtual void on_next_step() {}

  // The step in progress has another number.
  virtual void on_renumbered() {}
};

// A session's observers and listeners: who is called when, and what becomes of their errors.
// The first error ends all observers, and only raise_error() throws it.
class Observers {
 public:
  explicit Observers(Session& session) : session_(session), run_(session) {}

  void begin(std::vector<std::shared_ptr<Observer>> observers);

  // Tells of all that is left, then ends the observers. Later calls do nothing.
  void end(bool failed);

  bool empty() const { return begun_.empty(); }

  // Throws the first error, once. It waits while observers are being ended: one of them may be
  // the caller, and would take it for its own.
  void raise_error() {
    if (error_ && !ending_) throw_error();
  }

  // A listener stays until it is removed, which must be before it is destroyed.
  void add(StepListener& listener) { listeners_.push_back(&listener); }
  void remove(StepListener& listener);
  void remove_listeners() { listeners_.clear(); }

  template <typename Listener>
  Listener* find() const {
    for (StepListener* listener : listeners_) {
      if (auto* found = dynamic_cast<Listener*>(listener)) return found;
    }
    return nullptr;
  }

  template <typename Call>
  void tell_listeners(Call&& call) {
    // NOLINTNEXTLINE(modernize-loop-convert): a call may add or remove one.
    for (std::size_t i = 0; i < listeners_.size(); ++i) {
      if (listeners_[i] != nullptr) guard([&] { call(*listeners_[i]); });
    }
  }

  bool wants_step_in_progress();
  void forget_who_wants() { audience_.reset(); }

  // Until release(), metrics can be added to the step.
  void step_ended(std::uint32_t ordinal, Info info, Metrics& metrics, bool awaits_device);

  // A step that awaits the device is held back until its times there replace the host's.
  void step_timed(const DeviceStep& step);
  bool awaits_device() const {
    return std::ranges::count(queue_, true, &Notice::awaits_device) > 0;
  }
  void stop_awaiting_device();

  // Those of the step that ended last, if someone wants it and it has not been released.
  Metrics* held_metrics();

  void display(std::int64_t step, Metrics metrics);
  void checkpoint(std::int64_t step, const std::filesystem::path& path);

  // Tells the observers, in order, of all that waits for nothing more.
  void release() {
    if (!queue_.empty()) release_queue();
  }

 private:
  using Audience = std::vector<bool>;  // beside begun_

  struct Notice {
    void (Observer::*call)(const Info&);
    Info info;
    Metrics metrics;
    Audience audience = {};  // empty for all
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
  void fail(const std::exception_ptr& error);
  void release_queue();
  void deliver();
  bool collect_late(Notice& notice, bool give_up);
  void wait_for_late(Nanos patience);

  Session& session_;
  Run run_;
  std::vector<std::shared_ptr<Observer>> begun_;
  std::vector<StepListener*> listeners_;  // null where one was removed
  std::optional<Audience> audience_;      // of the step in progress
  std::deque<Notice> queue_;
  bool delivering_ = false;
  bool ending_ = false;
  std::exception_ptr error_;
};

}  // namespace stepscope
