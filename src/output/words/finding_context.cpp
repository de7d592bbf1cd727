#include "output/words/finding_context.hpp"

#include <fmt/format.h>

#include <cmath>

#include "base/units.hpp"

namespace stepscope {

std::string FindingContext::where() const {
  if (report.ranks.size() == 1) return "";
  return fmt::format(
      " on {}{}", format_ranks(impact.ranks),
      impact.ranks.size() > 1 ? fmt::format(", most on rank {}", impact.worst_rank) : "");
}

std::string FindingContext::percent() const { return format_percent(impact.cost_fraction); }

std::string FindingContext::cost(const CostBasis& basis) const {
  if (basis.steps == 0)
    return fmt::format("{} of the {} traced", percent(), format_duration(basis.duration_ns));
  const Nanos step_ns = basis.duration_ns / basis.steps;
  const Nanos lost_ns = std::llround(impact.cost_fraction * static_cast<double>(step_ns));
  return fmt::format("{} of step time, {} of each {} step", percent(), format_duration(lost_ns),
                     format_duration(step_ns));
}

}  // namespace stepscope
