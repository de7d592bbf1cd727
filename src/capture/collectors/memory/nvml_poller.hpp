#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "base/clock.hpp"
#include "capture/collectors/memory/nvml.hpp"
#include "capture/record/background_thread.hpp"

namespace stepscope {

// Asks the driver on a thread of its own, about the devices that it has been asked about.
class NvmlPoller {
 public:
  NvmlPoller() : thread_(kInterval, [this] { poll(); }) { thread_.start(); }

  // The latest, or nothing until there is one. It never waits for the driver.
  std::optional<NvmlReading> latest(const std::string& uuid) {
    std::unique_lock lock(mutex_);
    const auto [found, added] = readings_.try_emplace(uuid);
    const auto reading = found->second;
    lock.unlock();
    if (added) thread_.wake();
    return reading;
  }

 private:
  static constexpr std::chrono::milliseconds kInterval{250};

  void poll() {
    std::unique_lock lock(mutex_);
    for (auto& [uuid, reading] : readings_) {  // Entries are only ever added.
      lock.unlock();
      const NvmlReading fresh = read_nvml(uuid);
      lock.lock();
      reading = fresh;
    }
  }

  std::mutex mutex_;
  std::map<std::string, std::optional<NvmlReading>> readings_;
  BackgroundThread thread_;
};

}  // namespace stepscope
