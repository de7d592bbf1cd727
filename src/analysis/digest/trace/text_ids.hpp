#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/arithmetic.hpp"
#include "base/text_ids.hpp"

namespace stepscope {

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
