#pragma once

#include <atomic>
#include <cerrno>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include "base/log.hpp"
#include "stepscope/error.hpp"

namespace stepscope {

// All failures to write share a topic, so that one full disk gives one warning.
inline constexpr const char* kDiskTopic = "disk";

// `cause` ends with what the system said.
inline std::string disk_warning(std::string_view cause, std::string_view consequence) {
  const auto is = [&](int error) {
    return cause.ends_with(std::generic_category().message(error));
  };
  const char* remedy = is(EMFILE)  ? "Raise `ulimit -n`, or look for files that are never closed"
                       : is(EFBIG) ? "Raise `ulimit -f`"
                       : is(ENOSPC) || is(EDQUOT)
                           ? "Free some space or choose another run directory"
                           : "Choose a run directory that can be written and that stays";
  return std::string(cause) + ". " + std::string(consequence) + ". " + remedy + ".";
}

// stepscope's own failures. They never reach training as exceptions unless the run is strict.
// Any thread may report one.
class Troubles {
 public:
  explicit Troubles(bool strict) : strict_(strict) {}

  // Warns once for each topic. Returns whether this was the first time.
  bool report(const std::string& topic, const std::string& message) {
    const std::lock_guard lock(mutex_);
    if (!topics_.insert(topic).second) return false;
    if (!strict_) {
      warn(message);
    } else if (!unraised_) {
      unraised_ = message;
    }
    return true;
  }

  // As report(), and keeps a line for the run's report until the training thread takes it.
  void note(const std::string& topic, const std::string& message) {
    if (report(topic, message)) keep(message);
  }

  // Notes what `work` throws, after its consequence.
  template <typename Work>
  void guard(const std::string& topic, std::string_view consequence, Work&& work) {
    try {
      work();
    } catch (const std::exception& error) {
      note(topic, std::string(consequence) + ": " + error.what() + ". Training goes on.");
    }
  }

  // As note(), for what is no failure of ours, and so no error in a strict run either.
  void notice(const std::string& topic, const std::string& message) {
    std::unique_lock lock(mutex_);
    if (!topics_.insert(topic).second) return;
    lock.unlock();
    warn(message);
    keep(message);
  }

  bool has_notes() const { return has_notes_.load(std::memory_order_relaxed); }

  std::vector<std::string> take_notes() {
    const std::lock_guard lock(mutex_);
    has_notes_ = false;
    return std::exchange(notes_, {});
  }

  // In a strict run, throws the first failure since the last call.
  void raise_if_strict() {
    if (!strict_) return;
    const std::lock_guard lock(mutex_);
    if (const auto message = std::exchange(unraised_, std::nullopt)) throw Error(*message);
  }

 private:
  void keep(const std::string& message) {
    const std::lock_guard lock(mutex_);
    notes_.push_back(message);
    has_notes_ = true;
  }

  bool strict_;
  std::mutex mutex_;
  std::set<std::string> topics_;
  std::optional<std::string> unraised_;
  std::vector<std::string> notes_;
  std::atomic<bool> has_notes_ = false;
};

}  // namespace stepscope
