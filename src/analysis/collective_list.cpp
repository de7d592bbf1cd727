#include "analysis/collective_list.hpp"

#include "base/text.hpp"

namespace stepscope {

void CollectiveList::add(const TraceSpan& span, std::uint64_t label, const Stretch* stretch) {
  CollectiveCall call{.arrival_ns = span.start, .end_ns = span.end};
  if (stretch != nullptr && !spans_.steps.empty()) call.step = spans_.steps[stretch->step].step;
  series_of(span.name, label).push_back(call);
}

CollectiveList::Calls& CollectiveList::series_of(std::uint32_t name, std::uint64_t label) {
  if (const auto known = known_.find({name, label}); known != known_.end()) return *known->second;
  const std::string_view text = spans_.names[name];
  std::string_view stated;
  std::string_view group;
  if (spans_.traits[name].is_hccl) {
    // hcom_allReduce__868_5_1 is call 5 of group 868. No name comes twice, so none is remembered.
    const std::size_t numbers = text.find("__");
    if (numbers != std::string_view::npos) group = split(text.substr(numbers + 2), '_').front();
    return series_[{"hccl", collective_operation(text, stated), std::string(group)}];
  }
  if (!spans_.traits[name].is_gloo) {
    const std::string_view both = spans_.labels[static_cast<std::uint32_t>(label)];
    stated = both.substr(0, both.find('\n'));
    group = both.substr(stated.size() + 1);
  }
  Calls& calls = series_[{std::string(collective_library(text)), collective_operation(text, stated),
                          std::string(group)}];
  known_[{name, label}] = &calls;
  return calls;
}

std::vector<CollectiveSeries> CollectiveList::take() {
  std::vector<CollectiveSeries> all;
  for (auto& [key, calls] : series_) {
    const auto& [library, operation, group] = key;
    all.push_back({library, operation, group, std::move(calls)});
  }
  return all;
}

}  // namespace stepscope
