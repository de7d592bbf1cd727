#pragma once

#include <memory>

#include "bindings/python_calls.hpp"
#include "capture/collectors/memory/device_memory.hpp"
#include "stepscope/observer.hpp"

namespace stepscope::bindings {

// How Python holds an observer of the core's.
struct ObserverHandle {
  std::shared_ptr<Observer> observer;
};

// `read` returns a list of stepscope._memory.Reading.
ReadDevices to_read_devices(nb::object read);

void bind_observers(nb::module_& module);

}  // namespace stepscope::bindings
