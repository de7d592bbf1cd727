#pragma once

#include <span>
#include <vector>

#include "analysis/digest/digest.hpp"

namespace stepscope {

// The job's incidents by attempt, step and rank, with the rank that each wait was for.
std::vector<Incident> match_incidents(std::span<const RankDigest> ranks);

// One slow step of the job: the rank that caused it, and those that waited for that.
struct JobIncident {
  const Incident* incident;
  std::vector<int> others;  // that waited for it, or that were as slow for the same cause
  bool others_waited = false;
};

// The costliest first. They point into `incidents`.
std::vector<JobIncident> group_incidents(std::span<const Incident> incidents);

}  // namespace stepscope
