// The figures that the operators alone give, and those that the device events alone give.
#pragma once

#include <optional>
#include <vector>

#include "analysis/digest/trace/event_store.hpp"
#include "analysis/digest/trace/trace_digest.hpp"

namespace stepscope {

struct OpFigures {
  std::int64_t calls = 0;
  std::vector<OpTotal> ops;
  std::vector<NamedTotal> judged_ops;
  std::vector<std::int64_t> calls_by_step;  // the last step to start has those that begin in it
};

OpFigures total_ops(const EventStore& events);

std::optional<DeviceFigures> total_device(const EventStore& events);

}  // namespace stepscope
