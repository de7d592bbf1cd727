#pragma once

#include "bindings/python_calls.hpp"

namespace stepscope::bindings {

// Calls `callback(value)` whenever `owner.name = value` runs, for the life of the process.
//
// This is how compiled code reaches us: an assignment to a plain attribute is a side effect that
// Dynamo replays without a graph break, where it would trace into a property or __setattr__. The
// attribute holds a capsule, which the assignment destroys.
void watch_assignments(nb::object owner, nb::str name, nb::object callback);

}  // namespace stepscope::bindings
