// What restarts have cost the whole job.
#pragma once

#include <optional>
#include <span>

#include "analysis/digest/digest.hpp"

namespace stepscope {

struct Restarts {
  int rank;  // by which they were counted
  std::int64_t count;
  Nanos startup_ns;  // of the attempts after the first
  RestartLoss loss;
  Nanos total_ns;                       // that the job has taken, with all this
  std::optional<Failure> last_failure;  // that led to the last restart

  Nanos lost_ns() const;
};

// Nothing if the job was started once.
std::optional<Restarts> sum_restarts(std::span<const RankDigest> ranks);

}  // namespace stepscope
