#include "import/chrome/anchor.hpp"

#include "base/text.hpp"
#include "import/chrome/categories.hpp"
#include "import/vocabulary.hpp"

namespace stepscope {

Anchor anchor_of(const TraceEvent& event) {
  using enum Anchor::Kind;
  if (event.type == 'M') return {kWholeTrace};
  if (const auto step = step_number(event.name)) return {kStep, step, event.start_ns};
  if (is_launch_flow(event)) return {kLaunch, parse_integer(event.id), event.start_ns};
  const EventCategory category = category_of(event.category);
  if (category == EventCategory::kDeviceRange) return {kRange, event.external_id, event.start_ns};
  if (category == EventCategory::kNone) return {kLaunch, event.start_ns, event.start_ns};
  if (may_be_device_work(event)) return {kLaunch, event.correlation, event.start_ns};
  return {kTime, std::nullopt, event.start_ns};
}

}  // namespace stepscope
