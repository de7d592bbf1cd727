#pragma once

#include <cstdint>
#include <vector>

#include "base/arithmetic.hpp"
#include "model/names.hpp"

namespace stepscope {

// Counts calls and their time by the id of a name.
template <typename Total>
class TotalsByName {
 public:
  Total& operator[](model::Name name) {
    if (name >= totals_.size()) totals_.resize(name + 1);
    return totals_[name];
  }

  Total& count(model::Name name, std::int64_t ns) {
    Total& total = (*this)[name];
    ++total.calls;
    add_saturating(total.total_ns, ns);
    return total;
  }

  std::vector<Total> ranked(const model::Names& names) const {
    std::vector<Total> called;
    for (model::Name id = 0; id < totals_.size(); ++id) {
      if (totals_[id].calls > 0) called.emplace_back(totals_[id]).name = names[id];
    }
    rank_by_time(called);
    return called;
  }

 private:
  std::vector<Total> totals_;
};

}  // namespace stepscope
