#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "bindings/python_calls.hpp"
#include "capture/collectors/loader/loader_info.hpp"

namespace stepscope::bindings {

// The settings of the DataLoader behind one of its iterators.
std::optional<LoaderInfo> describe_loader(nb::handle iterator);

// Its worker processes.
std::vector<pid_t> loader_workers(nb::handle iterator);

// The shapes of the first arrays in a batch. It keeps nothing of the batch alive.
class BatchShapes : public std::vector<nb::object> {
 public:
  // "[[32, 3], [32]]"; empty if there are none.
  std::string to_json() const;

  // Of the whole batch, as count_elements() gives them.
  double elements() const { return elements_; }
  void set_elements(double elements) { elements_ = elements; }

  // Of the first array.
  std::optional<std::int64_t> second_size() const;

 private:
  double elements_ = 0;
};

// The samples in a batch, where that is plain; otherwise 0. It never touches a tensor's data.
// The batch's shapes are added to `shapes`.
std::int64_t count_samples(nb::handle batch, std::optional<std::int64_t> batch_size,
                           BatchShapes& shapes);

}  // namespace stepscope::bindings
