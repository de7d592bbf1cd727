#pragma once

#include "capture/windows/engine.hpp"
#include "capture/windows/op_spill.hpp"

namespace stepscope {

struct StepMark {
  std::int64_t step;
  std::size_t thread;  // among the log's
  Ticks start;
  Ticks end;  // 0 if it did not end
};

struct NativeRecording {
  std::shared_ptr<const OpLog> log;  // stopped
  const StepscopeBridge* bridge;
  std::vector<StepMark> marks;
  Tail tail;
  Ticks end;
  TickScale scale;
  bool record_shapes;
  std::shared_ptr<Unsaved> unsaved;
};

// Does no work until it is read.
std::shared_ptr<const Capture> make_native_capture(NativeRecording recording);

}  // namespace stepscope
