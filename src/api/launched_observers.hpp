#pragma once

#include <memory>
#include <vector>

#include "capture/collectors/memory/device_memory.hpp"
#include "capture/windows/window_observer.hpp"

namespace stepscope {

// Adds the observers that the flags of `stepscope run` ask for, if it started this process.
// A loop that is not `training` gets no curves: its steps would supersede those of training.
void add_launched_observers(std::vector<std::shared_ptr<Observer>>& observers, bool training,
                            const decltype(WindowOptions::engines)& engines,
                            const ReadDevices& read_devices, int earlier_trainings = 0);

}  // namespace stepscope
