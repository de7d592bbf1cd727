#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "analysis/digest/trace/event_store.hpp"
#include "analysis/digest/trace/trace_timeline.hpp"

namespace stepscope {

// Sorts a trace's collectives into series.
class CollectiveList {
 public:
  explicit CollectiveList(const EventStore& events) : events_(events) {}

  // Add calls in the order of their arrival. `collective` is an index into the store's list.
  // `interval` is null outside the steps. `op` is the operator that launched the kernel.
  void add(const model::LoggedSpan& span, std::uint64_t collective, const PhaseInterval* interval,
           std::optional<model::Name> op = {});
  std::vector<CollectiveSeries> take();

 private:
  const EventStore& events_;
  std::map<std::tuple<std::string_view, std::string_view, std::string_view>, CollectiveSeries>
      series_;
};

}  // namespace stepscope
