#pragma once

#include <span>
#include <vector>

#include "analysis/digest/digest.hpp"

namespace stepscope {

// The job's incidents by attempt, step and rank, each wait laid at its peer's door.
std::vector<Incident> match_incidents(std::span<const RankDigest> ranks);

// "500 ms more, 300 ms of it in `other` and 200 ms in `forward`", or "300 ms more in `gc`".
// `more` is the word for an excess that is no wait, and `quote` goes around names.
std::string describe_excess(const Incident& incident, std::string_view more,
                            std::string_view quote);

// One slow step of the job: the rank that caused it, and those that waited for that.
struct JobIncident {
  const Incident* incident;
  std::vector<int> others;  // that waited for it, or that were as slow for the same cause
  bool others_waited = false;
};

// The costliest first. They point into `incidents`.
std::vector<JobIncident> group_incidents(std::span<const Incident> incidents);

}  // namespace stepscope
