#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "base/clock.hpp"

namespace stepscope {

// Tells what comes every so many steps, as evaluation does, from what came once or out of turn.
class Regularity {
 public:
  struct Occurrence {
    std::int64_t step;
    Nanos ns;
  };

  // What occurs more often than this is judged by its first occurrences: if they have a period,
  // all later ones count as on time.
  static constexpr std::size_t kMostOccurrences = 100'000;

  // `first_step` is the attempt's, from which a period may count.
  Regularity(std::vector<Occurrence> occurrences, std::int64_t first_step);

  // Whether it came on time, and took less than four times as long as the others.
  bool is_routine(Occurrence occurrence) const;

  // 0 if there is none.
  std::int64_t period() const { return period_; }

 private:
  bool has_one_near(std::int64_t step, std::int64_t tolerance) const;

  std::vector<std::int64_t> steps_;  // rising
  std::int64_t period_ = 0;
  Nanos usual_ns_ = 0;
};

}  // namespace stepscope
