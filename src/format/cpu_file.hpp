// The cpu file of an attempt: a FileHeader, then CpuSamples up to its end.
#pragma once

#include <cstdint>
#include <string_view>

#include "format/records.hpp"

namespace stepscope::format {

inline constexpr std::string_view kCpuFile = "cpu";
inline constexpr Magic kCpuMagic = {'S', 'S', 'C', 'P', 'C', 'O', 'R', 'E'};

// What the training thread did since the sample before. Samples are taken at the ends of steps.
struct CpuSample {
  Nanos time_ns;
  std::uint32_t cpu_us;
  std::uint32_t core_wait_us;  // It was runnable, but had no core.
};
static_assert(sizeof(CpuSample) == 16, "layout changed: raise kVersion");

}  // namespace stepscope::format
