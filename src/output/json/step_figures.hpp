#pragma once

#include <array>
#include <string_view>

#include "format/recording.hpp"

namespace stepscope {

// What each kind of figure is called in JSON and in tables.
inline constexpr std::array<std::pair<Figure::Kind, std::string_view>, 3> kFigureGroups = {{
    {Figure::Kind::kDevicePhase, "device_phases"},
    {Figure::Kind::kWork, "work"},
    {Figure::Kind::kMetric, "metrics"},
}};

// Calls visit(name, ns) once for each of a step's phases.
template <typename Visit>
void for_each_phase(const Recording& recording, const Step& step, Visit&& visit) {
  const auto times = recording.phases_of(step);
  for (std::size_t i = 0; i < times.size();) {
    const NameId name = times[i].name();
    Nanos ns = 0;
    for (; i < times.size() && times[i].name() == name; ++i) ns += times[i].ns();
    visit(name, ns);
  }
}

}  // namespace stepscope
