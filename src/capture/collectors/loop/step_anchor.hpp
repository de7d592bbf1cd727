#pragma once

#include <cstdint>
#include <unordered_map>

namespace stepscope {

// Decides which optimizer's update ends a step. The anchor is the first optimizer to step;
// another that steps twice without it takes over.
class StepAnchor {
 public:
  using Id = const void*;

  // Whether this update ends a step.
  bool stepped(Id optimizer) {
    if (anchor_ != nullptr && optimizer != anchor_) {
      // Some loops make a new optimizer for every step.
      if (last_round_.size() >= kMostRemembered) last_round_.clear();
      std::uint64_t& last = last_round_[optimizer];
      if (last != round_) {
        last = round_;
        return false;
      }
    }
    anchor_ = optimizer;
    ++round_;
    return true;
  }

  // The anchor no longer exists: the next optimizer to step takes its place.
  void vacate() { anchor_ = nullptr; }

  Id anchor() const { return anchor_; }

 private:
  static constexpr std::size_t kMostRemembered = 1 << 16;

  Id anchor_ = nullptr;
  std::uint64_t round_ = 1;  // Rises with each step of the anchor.
  std::unordered_map<Id, std::uint64_t> last_round_;
};

}  // namespace stepscope
