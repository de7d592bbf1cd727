#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "analysis/digest.hpp"

namespace stepscope {

// A problem that costs less than this share of step time is not reported.
inline constexpr double kFindingThreshold = 0.05;

// With fewer steady steps than this, a rank gives no finding and no clean bill of health.
inline constexpr std::int64_t kStepsToJudge = 3;

struct Finding {
  std::string kind;
  std::vector<int> ranks;
  std::string phase;  // empty if it is about none
  double cost_fraction;
  std::string message;
  std::string advice;
};

// The phases by which a cost is judged. With an accelerator these are the device's: the host may
// wait for data while the device still has work queued, and then nothing is lost.
inline const Totals<Nanos>& costed_phases(const Summary& summary) {
  return summary.device_phases.sum() > 0 ? summary.device_phases : summary.phases;
}

std::optional<Finding> find_input_bound(std::span<const RankDigest> ranks);
std::optional<Finding> find_memory_growth(std::span<const RankDigest> ranks);

}  // namespace stepscope
