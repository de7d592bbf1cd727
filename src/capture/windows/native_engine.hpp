#pragma once

#include "bridge/bridge.h"
#include "capture/windows/engine.hpp"
#include "capture/windows/op_chunk.hpp"

namespace stepscope {

// Records host operators through the bridge. Its callback is installed only from start to stop.
std::unique_ptr<Engine> make_native_engine(const StepscopeBridge& bridge, bool record_shapes,
                                           std::shared_ptr<OpBudget> budget);

// Throws std::invalid_argument.
std::shared_ptr<OpBudget> make_op_budget(std::int64_t max_events);

}  // namespace stepscope
