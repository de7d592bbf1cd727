#pragma once

#include "bindings/python_calls.hpp"
#include "capture/windows/window_observer.hpp"

namespace stepscope::bindings {

// `make_engines(rank)` returns a stepscope._engines.Engines.
decltype(WindowOptions::engines) to_engines_of_rank(nb::object make_engines);

void bind_windows(nb::module_& module);

}  // namespace stepscope::bindings
