#pragma once

#include "capture/collectors/watchdog/interpreter.hpp"
#include "capture/collectors/watchdog/unplanned_windows.hpp"

namespace stepscope {

// Gives a session all that watches it live, until it closes: evidence of slow steps, the watchdog,
// and windows on demand. `interpreter` is null in a C++ program.
void attach_monitor(Session& session, std::unique_ptr<Interpreter> interpreter,
                    UnplannedEngines engines);

}  // namespace stepscope
