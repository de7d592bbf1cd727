// Reads an attempt's events file, and judges its state.
#pragma once

#include <optional>
#include <vector>

#include "format/attempt_status.hpp"

namespace stepscope::format {

struct Events {
  std::optional<bool> alive;
  std::optional<StatusPage> page;
};

// Call it before the log is read: a process that finishes meanwhile is then never taken for killed,
// and the steps are at least as recent as the status.
Events read_events(AttemptStatus& attempt);

// Whether `attempt` has the host's name and the open phase's, which apply_events() needs.
bool head_is_enough(const Events& events, const AttemptStatus& attempt);

// Sets the attempt's state, vitals and failure. It needs the log's names and facts.
void apply_events(const Events& events, bool has_steps, AttemptStatus& attempt);

// Of the first `written` spans that were put in the ring, those that it still has. Throws Error.
std::vector<Span> read_ring(const fs::path& attempt_dir, std::uint64_t written);

// The heartbeat as it is now; nothing if it cannot be read.
std::optional<Nanos> read_heartbeat(const fs::path& attempt_dir);

}  // namespace stepscope::format
