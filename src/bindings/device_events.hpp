#pragma once

#include <memory>

#include "bindings/python_calls.hpp"
#include "capture/session/device_timeline.hpp"

namespace stepscope::bindings {

// From a stepscope._hooks.device.Events.
std::unique_ptr<DeviceEvents> make_device_events(nb::handle events);

}  // namespace stepscope::bindings
