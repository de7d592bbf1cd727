#include "output/json/step_json.hpp"

#include <optional>
#include <span>

namespace stepscope {

void write_step_figures(JsonWriter& json, const Recording& recording, const Step& step) {
  const auto write_phases = [&](std::span<const model::PhaseTotal> phases) {
    json.object([&] {
      for (const auto& phase : phases) json.key(recording.names[phase.name]).value(phase.ns);
    });
  };
  const auto write_values = [&](std::span<const model::NamedValue> values) {
    json.object([&] {
      for (const auto& each : values) json.key(recording.names[each.name]).value(each.value);
    });
  };
  json.key("phases");
  write_phases(step.phases);
  json.key("device_phases");
  step.device_phases.empty() ? json.value(std::nullopt) : write_phases(step.device_phases);
  json.key("work");
  write_values(step.work);
  json.key("metrics");
  write_values(step.metrics);
}

}  // namespace stepscope
