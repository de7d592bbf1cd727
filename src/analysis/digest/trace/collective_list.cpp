#include "analysis/digest/trace/collective_list.hpp"

#include "base/text.hpp"

namespace stepscope {

void CollectiveList::add(const TraceSpan& span, std::uint64_t label, const Stretch* stretch,
                         std::optional<std::uint32_t> op) {
  CollectiveCall call{.arrival_ns = span.start, .end_ns = span.end};
  if (stretch != nullptr && !spans_.steps.empty()) call.step = spans_.steps[stretch->step].step;
  // NCCL's SendRecv kernel runs an all-to-all as well as a pipeline's sends, and RCCL's Generic
  // runs everything. Where the trace does not state which it was, the operator does.
  std::string_view implied;
  if (op && spans_.traits[*op].is_all_to_all) implied = "alltoall";
  if (op && spans_.traits[*op].is_send_or_receive) implied = "sendrecv";
  series_of(span.name, label, implied).push_back(call);
}

CollectiveList::Calls& CollectiveList::series_of(std::uint32_t name, std::uint64_t label,
                                                 std::string_view implied) {
  if (const auto known = known_.find({name, label, implied}); known != known_.end())
    return *known->second;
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
    if (stated.empty()) stated = implied;
  }
  Calls& calls = series_[{std::string(collective_library(text)), collective_operation(text, stated),
                          std::string(group)}];
  known_[{name, label, implied}] = &calls;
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
