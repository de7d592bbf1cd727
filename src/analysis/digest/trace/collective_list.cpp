#include "analysis/digest/trace/collective_list.hpp"

#include <utility>

namespace stepscope {

void CollectiveList::add(const model::LoggedSpan& span, std::uint64_t collective,
                         const PhaseInterval* interval, std::optional<model::Name> op) {
  const EventStore::Collective& stated = events_.collectives[collective];
  std::string_view operation = stated.operation;
  model::Coupling coupling = stated.coupling;
  if (stated.is_guessed && op && events_.names.traits(*op).is_send_or_receive) {
    operation = "sendrecv";
    coupling = model::Coupling::kPointToPoint;
  } else if (stated.is_guessed && op && events_.names.traits(*op).is_all_to_all) {
    operation = "alltoall";
    if (coupling == model::Coupling::kPointToPoint) coupling = model::Coupling::kEndTogether;
  }
  const auto [entry, is_new] = series_.try_emplace({stated.library, operation, stated.group});
  CollectiveSeries& series = entry->second;
  if (is_new) series = {stated.library, std::string(operation), stated.group, {}, coupling};

  series.calls.push_back({.arrival_ns = span.start, .end_ns = span.end});
  if (interval != nullptr && !events_.steps.empty()) {
    series.calls.back().step = events_.steps[interval->step].step;
  }
}

std::vector<CollectiveSeries> CollectiveList::take() {
  std::vector<CollectiveSeries> all;
  all.reserve(series_.size());
  for (auto& entry : series_) all.push_back(std::move(entry.second));
  return all;
}

}  // namespace stepscope
