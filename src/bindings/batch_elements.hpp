#pragma once

#include "bindings/python_calls.hpp"

namespace stepscope::bindings {

// A tensor or a NumPy array.
bool is_array(nb::handle item);

// The product of the sizes in a tuple.
double elements_in_shape(nb::handle shape);

// How much a batch holds: its arrays' elements, its texts' characters and its lists' tokens. A list
// of samples counts as if padded to the longest: 32 texts of up to 80 characters are 2,560. Only
// the ratio between batches means anything. The time that it takes is bounded.
double count_elements(nb::handle batch);

}  // namespace stepscope::bindings
