#pragma once

#include <cstdint>
#include <cstring>
#include <forward_list>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace stepscope {

// From a text to a number, in a few nanoseconds: it is asked at every call of an operator, and
// for every event of a trace.
class TextIndex {
 public:
  static constexpr std::uint32_t kAbsent = UINT32_MAX;

  std::uint32_t find(std::string_view text) const noexcept { return slot_of(text).id; }

  // `text` must be absent. Returns the index's own copy, which never moves.
  const std::string& add(std::string_view text, std::uint32_t id) {
    if (4 * ++count_ > slots_.size()) {
      for (const Slot& slot : std::exchange(slots_, std::vector<Slot>(2 * slots_.size()))) {
        mask_ = slots_.size() - 1;
        if (slot.id != kAbsent) place(slot);
      }
    }
    const std::string& kept = texts_.emplace_front(text);
    place({kept.data(), static_cast<std::uint32_t>(kept.size()), id});
    return kept;
  }

 private:
  static constexpr std::size_t kFirstSlots = 512;

  struct Slot {
    const char* data = nullptr;
    std::uint32_t size = 0;
    std::uint32_t id = kAbsent;
  };

  static std::size_t hash(std::string_view text) noexcept {
    constexpr std::uint64_t kOdd = 0x9E3779B97F4A7C15U;
    std::uint64_t sum = text.size();
    std::uint64_t word = 0;
    if (text.size() < sizeof word) {
      for (const char byte : text) word = word << 8U | static_cast<unsigned char>(byte);
    } else {
      for (std::size_t at = 0; at + sizeof word < text.size(); at += sizeof word) {
        std::memcpy(&word, text.data() + at, sizeof word);
        sum = (sum ^ word ^ sum >> 32U) * kOdd;
      }
      std::memcpy(&word, text.data() + text.size() - sizeof word, sizeof word);
    }
    sum ^= word;
    return (sum ^ sum >> 32U) * kOdd >> 32U;
  }

  const Slot& slot_of(std::string_view text) const noexcept {
    for (std::size_t at = hash(text);; ++at) {
      const Slot& slot = slots_[at & mask_];
      if (slot.id == kAbsent || std::string_view(slot.data, slot.size) == text) return slot;
    }
  }

  void place(const Slot& slot) {
    std::size_t at = hash({slot.data, slot.size});
    while (slots_[at & mask_].id != kAbsent) ++at;
    slots_[at & mask_] = slot;
  }

  std::vector<Slot> slots_ = std::vector<Slot>(kFirstSlots);
  std::size_t mask_ = kFirstSlots - 1;
  std::size_t count_ = 0;
  std::forward_list<std::string> texts_;
};

}  // namespace stepscope
