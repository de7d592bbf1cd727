// The words for slow steps, recurring pauses and restarts.
#pragma once

#include <span>
#include <string>

#include "analysis/report/report.hpp"
#include "output/words/lines.hpp"

namespace stepscope {

// "500 ms more, 300 ms of it in `other` and 200 ms in `forward`", or "300 ms more in `gc`".
// `more` is the word for an excess that is no wait, and `quote` goes around names.
std::string describe_excess(const Incident& incident, std::string_view more,
                            std::string_view quote);

// Where the training thread was, and whether it ran.
std::string describe_evidence(const Incident& incident);

void add_incident_lines(const Report& report, std::span<const JobIncident> groups, Lines& lines);

// The costliest `top`, and how many more there are.
void add_costliest_incidents(const Report& report, std::size_t top, Lines& lines);

void add_recurring_line(const RankDigest& rank, Lines& lines);
void add_restarts_line(const Report& report, Lines& lines);

}  // namespace stepscope
