#pragma once

#include <memory>

#include "capture/collectors/memory/device_memory.hpp"
#include "stepscope/observer.hpp"

namespace stepscope {

// The observer behind DeviceMemoryObserver, in either language. It measures when step + `offset` is
// a multiple of `every`. Throws std::invalid_argument.
std::shared_ptr<Observer> make_memory_observer(std::int64_t every, ReadDevices read_devices,
                                               std::int64_t offset = 0);

}  // namespace stepscope
