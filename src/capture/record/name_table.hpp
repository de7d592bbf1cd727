#pragma once

#include <array>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/phases.hpp"

namespace stepscope {

// Gives each distinct name a small id. The built-in names have theirs from the start.
class NameTable {
 public:
  NameTable() {
    for (const std::string_view name : kBuiltinNames) add(name);
  }

  // `name` must not be empty. A loop uses the same few names again and again, so a small cache
  // that needs no hashing stands before the map. Null if the name is not in that.
  [[gnu::always_inline]] const NameId* find_recent(std::string_view name) const noexcept {
    const Recent& recent = recent_[slot_of(name)];
    return same(recent.name, name) ? &recent.id : nullptr;
  }

  std::optional<NameId> find(std::string_view name) noexcept {
    if (const NameId* id = find_recent(name)) return *id;
    const auto found = ids_.find(name);
    if (found == ids_.end()) return std::nullopt;
    recent_[slot_of(name)] = {found->first, found->second};
    return found->second;
  }

  // Nothing once the table is full.
  std::optional<NameId> add(std::string_view name) {
    if (ids_.size() == kMaxNames) return std::nullopt;
    const auto added = ids_.emplace(name, static_cast<NameId>(ids_.size())).first;
    names_.emplace_back(added->first);
    return added->second;
  }

  // Valid for as long as the table.
  std::string_view name_of(NameId id) const { return names_.at(id); }

 private:
  static constexpr std::size_t kSlots = 128;

  struct Recent {
    std::string_view name;
    NameId id = 0;
  };

  struct Hash : std::hash<std::string_view> {
    using is_transparent = void;
  };

  // For the usual short name, two overlapping words are compared and memcmp is not called.
  [[gnu::always_inline]] static bool same(std::string_view a, std::string_view b) noexcept {
    constexpr std::size_t kWord = 4;
    if (a.size() != b.size() || a.size() < kWord || a.size() > 2 * kWord) return a == b;
    const std::size_t tail = a.size() - kWord;
    return std::memcmp(a.data(), b.data(), kWord) == 0 &&
           std::memcmp(a.data() + tail, b.data() + tail, kWord) == 0;
  }

  static std::size_t slot_of(std::string_view name) noexcept {
    const std::size_t first = static_cast<unsigned char>(name.front());
    const std::size_t last = static_cast<unsigned char>(name.back());
    return (name.size() * 17 + first * 5 + last) % kSlots;
  }

  std::array<Recent, kSlots> recent_{};
  std::unordered_map<std::string, NameId, Hash, std::equal_to<>> ids_;
  std::vector<std::string_view> names_;
};

}  // namespace stepscope
