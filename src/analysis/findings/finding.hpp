#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "analysis/digest/digest.hpp"
#include "analysis/health/incident_match.hpp"

namespace stepscope {

// A problem that costs less than this share of step time is not reported.
inline constexpr double kFindingThreshold = 0.05;

// With fewer steady steps than this, a run's rank gives no finding from its steps, and no clean
// bill of health.
inline constexpr std::int64_t kStepsToJudge = 3;

struct Finding {
  std::string kind;
  std::vector<int> ranks;
  std::string phase;  // empty if it is about none
  double cost_fraction;
  std::string message;
  std::string advice;
  int worst_rank;
  std::optional<std::int64_t> from_step = {};  // if it began in the course of the run
};

// The ranks on which something costs enough to report. Ranks wait for each other, so the job loses
// what its worst rank loses.
struct Affected {
  std::vector<int> ranks;
  const RankDigest* worst = nullptr;  // null if there is none
  double cost = 0;
  std::string where;  // " on ranks 0-3, most on rank 2"; empty if the report has one rank

  Finding finding(std::string kind, std::string phase, std::string message,
                  std::string advice) const;
};

Affected find_affected(std::span<const RankDigest> ranks,
                       const std::function<double(const RankDigest&)>& cost_of);

// The same, without ranks that are much less late than the last: they hold nobody up.
Affected find_most_delayed_ranks(std::span<const RankDigest> ranks,
                                 const std::function<double(const RankDigest&)>& cost_of);

// "rank 3 on node7"
std::string rank_and_host(const RankDigest& rank);

// The courses of a rank's attempts together.
struct JudgedPart {
  std::int64_t steps = 0;
  Nanos duration_ns = 0;
  CpuUse cpu;
  decltype(StepHistory::pauses) pauses{};
};
JudgedPart judged_part(const RankDigest& rank);

// The share of that in which the training thread waited for a core.
double core_wait_share(const RankDigest& rank);

// kFindingThreshold, and more on a busy machine: waits for a core fall unevenly on phases and
// ranks.
double finding_threshold(const RankDigest& rank);

// A phase's share of the judged part; 0 with too few steps, or if it is nearly all from one.
double lasting_share_of(const JudgedPart& judged, NameId phase);

// "23% of step time, 4.00 ms of each 17.4 ms step", or without steps "23% of the 2.00 s traced".
std::string describe_cost(double cost, Nanos duration_ns, std::int64_t steps);

std::optional<Finding> find_input_bound(std::span<const RankDigest> ranks);
std::optional<Finding> find_memory_growth(std::span<const RankDigest> ranks);
std::vector<Finding> find_pauses(std::span<const RankDigest> ranks);

// Ranks that only wait for a straggler have not slowed down themselves.
std::optional<Finding> find_slowdown(std::span<const RankDigest> ranks, bool has_straggler);

// These need traces: a run's windows, or anyone's files.
std::optional<Finding> find_sync_stalls(std::span<const RankDigest> ranks);
std::optional<Finding> find_launch_bound(std::span<const RankDigest> ranks);
std::optional<Finding> find_device_idle(std::span<const RankDigest> ranks);
std::optional<Finding> find_straggler(std::span<const RankDigest> ranks);

// The wait for `stragglers` is theirs, and not counted again.
std::optional<Finding> find_exposed_communication(std::span<const RankDigest> ranks,
                                                  std::span<const int> stragglers);

}  // namespace stepscope
