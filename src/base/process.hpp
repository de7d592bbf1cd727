#pragma once

#include <string>
#include <vector>

namespace stepscope {

// Runs a program, given by its path, with no input or output and with recording turned off.
// Throws Error unless it succeeds.
void run_quietly(const std::vector<std::string>& command);

}  // namespace stepscope
