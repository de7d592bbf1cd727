// Facts about a rank's cores and its loader, from which the number of workers is advised.
#pragma once

#include <string_view>

namespace stepscope::format::fact {

// The rank's affinity, as in "0-11,64-75". Absent if a cgroup's quota allows fewer cores.
inline constexpr std::string_view kCoreList = "core_list";

// Present if srun or mpirun has bound the rank to cores of its own.
inline constexpr std::string_view kCoresBound = "cores_bound";

inline constexpr std::string_view kLoaderIterable = "loader.iterable";

}  // namespace stepscope::format::fact
