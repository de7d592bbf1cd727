#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "analysis/ranking.hpp"

namespace stepscope {

// Numbers texts from 0, in the order in which they first come.
class TextIds {
 public:
  TextIds() = default;
  TextIds(const TextIds&) = delete;
  TextIds& operator=(const TextIds&) = delete;

  std::uint32_t id_of(std::string_view text) {
    if (const auto known = ids_.find(text); known != ids_.end()) return known->second;
    const std::uint32_t id = size();
    ids_.emplace(texts_.emplace_back(text), id);
    return id;
  }

  const std::string& operator[](std::uint32_t id) const { return texts_[id]; }
  std::uint32_t size() const { return static_cast<std::uint32_t>(texts_.size()); }

 private:
  std::deque<std::string> texts_;  // They never move, so the keys stay valid.
  std::unordered_map<std::string_view, std::uint32_t> ids_;
};

// Counts calls and their time by the id of a name.
template <typename Total>
class Tally {
 public:
  Total& operator[](std::uint32_t name) {
    if (name >= totals_.size()) totals_.resize(name + 1);
    return totals_[name];
  }

  Total& count(std::uint32_t name, std::int64_t ns) {
    Total& total = (*this)[name];
    ++total.calls;
    add_saturating(total.total_ns, ns);
    return total;
  }

  std::vector<Total> ranked(const TextIds& names) const {
    std::vector<Total> called;
    for (std::uint32_t id = 0; id < totals_.size(); ++id) {
      if (totals_[id].calls > 0) called.emplace_back(totals_[id]).name = names[id];
    }
    rank_by_time(called);
    return called;
  }

 private:
  std::vector<Total> totals_;
};

}  // namespace stepscope
