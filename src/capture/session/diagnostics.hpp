#pragma once

#include <atomic>
#include <exception>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace stepscope {

// All failures to write share a topic, so that one full disk gives one warning.
inline constexpr const char* kDiskTopic = "disk";

// The error's message, then its consequence, then the remedy for its errno.
std::string disk_warning(const std::exception_ptr& error, std::string_view consequence);

// stepscope's own warnings, one for each topic. Any thread may give one. A failure reaches training
// as an exception only if the run is strict.
class Diagnostics {
 public:
  explicit Diagnostics(bool strict) : strict_(strict) {}

  // Warns of a failure on stderr. Returns whether it is the topic's first.
  bool warn_once(const std::string& topic, const std::string& message);

  // Calls warn_once(), and queues the message for the run's report.
  void warn_and_record(const std::string& topic, const std::string& message);

  // Like warn_and_record(), for what is no failure of ours: a strict run does not raise it.
  void inform(const std::string& topic, const std::string& message);

  // Runs `work`, and turns what it throws into warn_and_record().
  template <typename Work>
  void guard(const std::string& topic, std::string_view consequence, Work&& work) {
    try {
      work();
    } catch (const std::exception& error) {
      warn_and_record(topic,
                      std::string(consequence) + ": " + error.what() + ". Training goes on.");
    }
  }

  // Like guard(), for work that writes the run's files.
  template <typename Work>
  void guard_write(std::string_view consequence, Work&& work) {
    try {
      work();
    } catch (const std::exception&) {
      warn_and_record(kDiskTopic, disk_warning(std::current_exception(), consequence));
    }
  }

  // The training thread takes the queued messages, and writes them to the step log.
  bool has_queued() const { return has_queued_.load(std::memory_order_relaxed); }
  std::vector<std::string> take_queued();

  // In a strict run, throws the first failure since the last call.
  void raise_if_strict() {
    if (strict_) raise();
  }

 private:
  void queue(const std::string& message);
  void raise();

  bool strict_;
  std::mutex mutex_;
  std::set<std::string> topics_;
  std::optional<std::string> unraised_;
  std::vector<std::string> queued_;
  std::atomic<bool> has_queued_ = false;
};

}  // namespace stepscope
