// Hooks a function in place, through the pointer by which the interpreter calls it.
//
// The function stays the same object with the same code. So identity, aliases that were taken
// earlier, inspect, pickle, mock, TorchScript and Dynamo all see what they would without us.
#pragma once

#include "bindings/hook_type.hpp"

namespace stepscope::bindings {

// `function` is a Python function or a built-in one. False if it is intercepted already.
bool intercept(nb::handle function, HookKind kind, nb::object callback);

void stop_intercepting(nb::handle function);

}  // namespace stepscope::bindings
