#include "import/chrome/categories.hpp"

#include "import/pattern.hpp"

namespace stepscope {
namespace {

constexpr auto kRareCategories = std::to_array<Rule<EventCategory>>({
    {pattern::is("enqueue|dequeue|Trace|overhead|GC|loader|mtia_insight|xpu_scope_profiler"),
     EventCategory::kNoWork},
    {pattern::ends("_runtime|_driver"), EventCategory::kOtherRuntime},
    {pattern::ends("_sync|_event|_counters|_profiler_range"), EventCategory::kNoWork},
});

constexpr Pattern kFrameworkMarkers = pattern::is("cpu_instant_event|fwdbwd");

constexpr auto kLaunchFlows = std::to_array<Rule<bool>>({
    {pattern::is("ac2g"), true},
    {pattern::is("async_task_queue"), false},
    {pattern::begins("async"), true},
});

}  // namespace

EventCategory rare_category_of(std::string_view category) {
  return look_up(kRareCategories, category, EventCategory::kUnknown);
}

bool may_be_device_work(const TraceEvent& event) {
  using enum EventCategory;
  const EventCategory category = category_of(event.category);
  return category == kKernel || category == kCopy || category == kMtiaTask ||
         category == kCollective || category == kNone;
}

bool is_framework_event(const TraceEvent& event) {
  using enum EventCategory;
  const EventCategory category = category_of(event.category);
  return category == kOperator || category == kRange || category == kPython ||
         kFrameworkMarkers.matches(event.category);
}

bool is_launch_flow(const TraceEvent& event) {
  return (event.type == 's' || event.type == 'f') && look_up(kLaunchFlows, event.category, false);
}

}  // namespace stepscope
