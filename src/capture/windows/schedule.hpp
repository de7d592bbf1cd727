#pragma once

#include <string_view>

#include "stepscope/schedule.hpp"

namespace stepscope {

// The value of --schedule, "wait=2,warmup=1,active=3", or of --steps, "10:13". Throws Error.
Schedule parse_schedule(std::string_view text);

inline bool records(Action action) { return action >= Action::kRecord; }

}  // namespace stepscope
