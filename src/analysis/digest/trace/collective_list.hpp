#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "analysis/digest/trace/trace_spans.hpp"
#include "analysis/digest/trace/trace_timeline.hpp"

namespace stepscope {

// Sorts a trace's collectives into series.
class CollectiveList {
 public:
  explicit CollectiveList(const TraceSpans& spans) : spans_(spans) {}

  // In the order of arrival. `label` is one of the trace's labels; `stretch` may be null. `op` is
  // the name of the operator that launched the kernel.
  void add(const TraceSpan& span, std::uint64_t label, const Stretch* stretch,
           std::optional<std::uint32_t> op = {});
  std::vector<CollectiveSeries> take();

 private:
  using Calls = std::vector<CollectiveCall>;

  Calls& series_of(std::uint32_t name, std::uint64_t label, std::string_view implied);

  const TraceSpans& spans_;
  std::map<std::tuple<std::string, std::string, std::string>, Calls> series_;
  std::map<std::tuple<std::uint32_t, std::uint64_t, std::string_view>, Calls*> known_;
};

}  // namespace stepscope
