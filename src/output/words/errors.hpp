#pragma once

#include <exception>
#include <string>

namespace stepscope {

// An exception's own message, or for std::bad_alloc one that gives the cause and the remedy.
std::string describe_error(const std::exception& error);

}  // namespace stepscope
