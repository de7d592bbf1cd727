// Reads an attempt's events file, and judges its state.
#pragma once

#include "format/reader.hpp"

namespace stepscope::format {

struct Events {
  std::optional<bool> alive;
  std::optional<StatusPage> page;
};

// Call it before the log is read: a process that finishes meanwhile is then never taken for killed,
// and the steps are at least as recent as the status.
Events read_events(WithSpans with_spans, Recording& recording);

// Needs the recording's names and facts.
void apply_events(const Events& events, Recording& recording);

// The heartbeat as it is now; nothing if it cannot be read.
std::optional<Nanos> read_heartbeat(const fs::path& attempt_dir);

}  // namespace stepscope::format
