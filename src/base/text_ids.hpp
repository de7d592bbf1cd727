#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/text_index.hpp"

namespace stepscope {

// Interns strings: each distinct one gets the next id, starting from 0.
class TextIds {
 public:
  TextIds() = default;
  TextIds(const TextIds&) = delete;
  TextIds& operator=(const TextIds&) = delete;

  std::uint32_t id_of(std::string_view text) {
    const std::uint32_t known = ids_.find(text);
    return known != TextIndex::kAbsent ? known : add(text);
  }

  const std::string& operator[](std::uint32_t id) const { return *texts_[id]; }
  std::uint32_t size() const { return static_cast<std::uint32_t>(texts_.size()); }

 private:
  [[gnu::noinline]] std::uint32_t add(std::string_view text) {
    texts_.push_back(&ids_.add(text, size()));
    return size() - 1;
  }

  TextIndex ids_;
  std::vector<const std::string*> texts_;
};

}  // namespace stepscope
