#pragma once

#include <optional>
#include <span>

#include "format/recording.hpp"

namespace stepscope {

// What the training loader's workers did in an attempt's steady steps.
struct LoaderDigest {
  std::int64_t workers;
  std::int64_t fetches;
  Nanos sample_ns;       // that a worker takes over one
  double cpu_fraction;   // of that; the rest is waiting, as for storage or for a core
  double busy_fraction;  // of the workers' time
  Nanos making_ns;       // that the batches of one step take, summed over the workers
};

// Nothing without workers.
std::optional<LoaderDigest> digest_loader(const Recording& recording, std::span<const Step> steady);

}  // namespace stepscope
