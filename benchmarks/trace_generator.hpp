#pragma once

#include <cstdint>

#include "base/files.hpp"

namespace stepscope {

struct TracePlan {
  std::uint64_t bytes = 0;  // of text, roughly
  int steps = 10;
  int rank = 0;
  int world_size = 1;
  // Operators only, without arguments or spaces: the most events that a byte can hold.
  bool dense = false;
};

// Writes a trace of a DDP job on one GPU as Kineto would: all host events first, then all of the
// device's. The same plan gives the same bytes. A name that ends in .gz is compressed.
void generate_trace(const fs::path& path, const TracePlan& plan);

}  // namespace stepscope
