#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "format/attempt_status.hpp"

namespace stepscope {

// What an out-of-memory error says. Its amounts are rounded to two decimals of their unit.
struct OutOfMemory {
  std::optional<std::int64_t> requested;
  std::optional<std::int64_t> allocated;
  std::optional<std::int64_t> reserved;
  std::optional<std::int64_t> capacity;
  std::optional<std::vector<std::vector<std::int64_t>>> batch_shapes;  // -1 for a size that varies
};

// Reads the allocator's message, since only that has the figures of the moment of failure. Nothing
// for any other failure.
std::optional<OutOfMemory> read_out_of_memory(const Failure& failure, const Facts& facts);

}  // namespace stepscope
