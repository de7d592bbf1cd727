#include "analysis/health/incident_match.hpp"

#include <fmt/format.h>

#include "base/units.hpp"

namespace stepscope {

std::string describe_excess(const Incident& incident, std::string_view more,
                            std::string_view quote) {
  const auto in = [&](std::string_view phase) { return fmt::format("in {0}{1}{0}", quote, phase); };
  const std::string excess = format_duration(incident.excess_ns);
  if (incident.cause() == kContentionCause) {
    return fmt::format("{} {}, {} of it waiting for a core", excess, more,
                       format_duration(incident.core_wait_ns));
  }
  const Nanos minor_ns = incident.excess_ns / 10;
  if (incident.parts.empty() || incident.parts[0].excess_ns >= incident.excess_ns - minor_ns)
    return fmt::format("{} {} {}", excess, incident.waited ? "waiting" : more, in(incident.phase));

  constexpr std::size_t kMostParts = 3;
  std::vector<std::string> parts;
  for (const auto& [phase, ns] : incident.parts) {
    if (!parts.empty() && (ns < minor_ns || parts.size() == kMostParts)) break;
    const char* how = !parts.empty() ? "" : incident.waited ? " of it waiting" : " of it";
    parts.push_back(fmt::format("{}{} {}", format_duration(ns), how, in(phase)));
  }
  if (parts.size() == kMostParts) parts = {parts[0] + ", " + parts[1], parts[2]};
  return fmt::format("{} {}, {}", excess, more, fmt::join(parts, " and "));
}

}  // namespace stepscope
