#pragma once

#include <stdexcept>

namespace stepscope {

/// A run could not be written or read. The message names the cause and the remedy.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace stepscope
