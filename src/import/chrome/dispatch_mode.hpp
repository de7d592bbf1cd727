// A TorchDispatchMode, such as that of selective checkpointing, intercepts an operator and calls it
// again. Profilers record both: aten::mm, in it the mode's range, and in that aten::mm.
#pragma once

#include <string_view>

namespace stepscope {

inline constexpr std::string_view kDispatchModeRange = "PythonDispatchMode";

// The call that a mode's range has intercepted is its parent, or for aten::detach and other views
// the parent's parent. Only the first call of that name in the range is the redispatch.
inline constexpr int kMostLevelsToIntercepted = 2;

}  // namespace stepscope
