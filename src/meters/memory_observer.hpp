#pragma once

#include <memory>

#include "meters/device_memory.hpp"
#include "stepscope/observer.hpp"

namespace stepscope {

// What a DeviceMemoryObserver is, in either language. Throws std::invalid_argument.
std::shared_ptr<Observer> make_memory_observer(std::int64_t every, ReadDevices read_devices);

}  // namespace stepscope
