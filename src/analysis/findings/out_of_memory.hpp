#pragma once

#include "analysis/findings/finding.hpp"

namespace stepscope::rules {

// The job ended because a device had no memory left.
struct OutOfMemory {
  static constexpr std::string_view kKind = "out_of_memory";
  static std::optional<Found<OutOfMemory>> find(const Job& job);

  stepscope::OutOfMemory error;
  std::optional<std::int64_t> step;
  // Reserved but unused memory, if that is more than the request: it is then fragmented.
  std::optional<std::int64_t> fragmented_bytes;

  void fields(auto&& field) const {
    field("step", step);
    field("requested_bytes", error.requested);
    field("allocated_bytes", error.allocated);
    field("reserved_bytes", error.reserved);
    field("capacity_bytes", error.capacity);
    field("fragmented_bytes", fragmented_bytes);
    field("batch_shapes", error.batch_shapes);
  }
};

}  // namespace stepscope::rules
