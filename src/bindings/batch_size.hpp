#pragma once

#include <cstdint>
#include <optional>

#include "bindings/python_calls.hpp"
#include "run/loop_tracker.hpp"

namespace stepscope::bindings {

// The settings of the DataLoader behind one of its iterators.
std::optional<LoaderInfo> describe_loader(nb::handle iterator);

// The samples in a batch, where that is plain; otherwise 0. It never touches a tensor's data.
std::int64_t count_samples(nb::handle batch, std::optional<std::int64_t> batch_size);

}  // namespace stepscope::bindings
