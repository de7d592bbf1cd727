#pragma once

#include "base/json_writer.hpp"
#include "output/json/step_figures.hpp"

namespace stepscope {

// A step's "phases", "device_phases", "work" and "metrics", as members of an open object.
inline void write_step_figures(JsonWriter& json, const Recording& recording, const Step& step) {
  json.key("phases").object([&] {
    for_each_phase(recording, step,
                   [&](NameId name, Nanos ns) { json.key(recording.names[name]).value(ns); });
  });
  const auto figures = recording.figures_of(step);
  for (const auto& group : kFigureGroups) {
    json.key(group.second);
    const bool unknown = group.first == Figure::Kind::kDevicePhase &&
                         std::ranges::count(figures, group.first, &Figure::kind) == 0;
    if (unknown) {
      json.value(std::nullopt);
      continue;
    }
    json.object([&] {
      for (const Figure& figure : figures) {
        if (figure.kind == group.first) json.key(recording.names[figure.name]).value(figure.number);
      }
    });
  }
}

}  // namespace stepscope
