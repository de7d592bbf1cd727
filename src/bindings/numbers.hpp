#pragma once

#include <forward_list>
#include <string>
#include <vector>

#include "bindings/python_calls.hpp"
#include "capture/session/session.hpp"

namespace stepscope::bindings {

// A mapping from names to numbers, NumPy scalars or one-element tensors, as the core takes it.
// Tensors on an accelerator are set aside: reading one would wait for the device.
class Numbers {
 public:
  // `what` names the argument in a TypeError or ValueError.
  Numbers(nb::handle mapping, const char* what);

  NamedNumbers values() const { return values_; }

  const std::vector<std::pair<std::string_view, nb::object>>& on_device() const {
    return on_device_;
  }

  // The name of a DTensor that is not the same on all ranks, and so was left out; else empty.
  std::string_view unreduced() const { return unreduced_; }

 private:
  std::string_view unreduced_;
  nb::object items_;  // keeps the names alive
  std::forward_list<std::string> respelled_;
  std::vector<std::pair<std::string_view, double>> values_;
  std::vector<std::pair<std::string_view, nb::object>> on_device_;
};

}  // namespace stepscope::bindings
