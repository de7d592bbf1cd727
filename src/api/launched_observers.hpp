#pragma once

#include <memory>
#include <vector>

#include "meters/device_memory.hpp"
#include "window/window_observer.hpp"

namespace stepscope {

// Adds the observers that the flags of `stepscope run` ask for, if it started this process.
void add_launched_observers(std::vector<std::shared_ptr<Observer>>& observers,
                            const decltype(WindowOptions::engines)& engines,
                            const ReadDevices& read_devices);

}  // namespace stepscope
