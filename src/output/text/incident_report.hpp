// Incidents, what recurs, and restarts, as text and as JSON.
#pragma once

#include "analysis/report/report.hpp"
#include "base/json_writer.hpp"
#include "output/text/text_layout.hpp"

namespace stepscope {

// What the evidence says, in a few words: where the training thread was, and whether it ran.
std::string describe_evidence(const Incident& incident);

// A line for each of these, after `label`.
void write_incident_lines(const Report& report, std::span<const JobIncident> groups,
                          std::string_view label, TextLayout& layout);

// The costliest `top`, and how many more there are.
void write_incidents_text(const Report& report, std::size_t top, TextLayout& layout);
void write_recurring_text(const RankDigest& rank, TextLayout& layout);
void write_restarts_text(const Report& report, TextLayout& layout);

void write_incident_json(JsonWriter& json, const Incident& incident);
void write_recurring_json(JsonWriter& json, const RankDigest& rank);
void write_restarts_json(JsonWriter& json, const std::optional<Restarts>& restarts);

// As members of an open object; null where there is no loss.
void write_loss_json(JsonWriter& json, const std::optional<RestartLoss>& loss);

}  // namespace stepscope
