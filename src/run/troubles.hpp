#pragma once

#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <utility>

#include "base/log.hpp"
#include "stepscope/error.hpp"

namespace stepscope {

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

  // In a strict run, throws the first failure since the last call.
  void raise_if_strict() {
    if (!strict_) return;
    const std::lock_guard lock(mutex_);
    if (const auto message = std::exchange(unraised_, std::nullopt)) throw Error(*message);
  }

 private:
  bool strict_;
  std::mutex mutex_;
  std::set<std::string> topics_;
  std::optional<std::string> unraised_;
};

}  // namespace stepscope
