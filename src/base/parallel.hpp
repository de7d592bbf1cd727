#pragma once

#include <algorithm>
#include <atomic>
#include <future>
#include <vector>

namespace stepscope {

// Calls work(index) for each index below `count`, in about that order, on up to so many threads.
// The first exception ends it, and is passed on.
template <typename Work>
void for_each_index(std::size_t count, int threads, Work&& work) {
  std::atomic<std::size_t> next = 0;
  const auto take_turns = [&] {
    try {
      for (std::size_t index = next++; index < count; index = next++) work(index);
    } catch (...) {
      next = count;
      throw;
    }
  };
  // Given both policies, std::async defers the task if it cannot start a thread.
  std::vector<std::future<void>> helpers;
  while (helpers.size() + 1 < std::min(count, static_cast<std::size_t>(threads))) {
    helpers.push_back(std::async(std::launch::async | std::launch::deferred, take_turns));
  }
  take_turns();
  for (auto& helper : helpers) helper.get();
}

}  // namespace stepscope
