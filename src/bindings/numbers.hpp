#pragma once

#include <forward_list>
#include <string>
#include <vector>

#include "bindings/python_calls.hpp"
#include "run/session.hpp"

namespace stepscope::bindings {

// A mapping from names to numbers, NumPy scalars or one-element tensors, as the core takes it.
// A tensor on an accelerator is left out: reading it would wait for the device.
class Numbers {
 public:
  // `what` names the argument in a TypeError or ValueError.
  Numbers(nb::handle mapping, const char* what);

  NamedNumbers values() const { return values_; }

  // The name of a device tensor that was left out, if any.
  std::string_view left_out() const { return left_out_; }

 private:
  nb::object items_;  // keeps the names alive
  std::forward_list<std::string> respelled_;
  std::vector<std::pair<std::string_view, double>> values_;
  std::string_view left_out_;
};

}  // namespace stepscope::bindings
