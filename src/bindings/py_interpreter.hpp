#pragma once

#include "bindings/python_calls.hpp"
#include "capture/collectors/watchdog/interpreter.hpp"

namespace stepscope::bindings {

// `count_collectives` returns a mapping from each process group's name to a number.
std::unique_ptr<Interpreter> make_interpreter(nb::object count_collectives);

// As Interpreter::threads(), for a caller that holds the GIL.
std::vector<Interpreter::Thread> python_threads(pthread_t first, bool only_first);

}  // namespace stepscope::bindings
