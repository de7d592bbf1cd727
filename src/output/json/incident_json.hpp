// Slow steps, recurring pauses and restarts.
#pragma once

#include "analysis/report/report.hpp"
#include "base/json_writer.hpp"

namespace stepscope {

void write_incident_json(JsonWriter& json, const Incident& incident);
void write_recurring_json(JsonWriter& json, const RankDigest& rank);
void write_restarts_json(JsonWriter& json, const std::optional<Restarts>& restarts);

// As members of an open object; null where there is no loss.
void write_loss_json(JsonWriter& json, const std::optional<RestartLoss>& loss);

}  // namespace stepscope
