#include "format/status_reader.hpp"

#include "format/events_reader.hpp"
#include "format/step_log_reader.hpp"
#include "stepscope/error.hpp"

namespace stepscope {

AttemptStatus read_attempt_status(const format::NumberedPath& attempt) {
  AttemptStatus status;
  status.attempt = attempt.number;
  status.dir = attempt.path;
  const format::Events events = format::read_events(status);
  format::scan_log_head(status);
  const bool has_steps =
      !format::head_is_enough(events, status) && format::scan_step_log(status).step_count > 0;
  format::apply_events(events, has_steps, status);
  return status;
}

format::NumberedPath latest_attempt_of(const fs::path& rank_dir) {
  const auto attempts = format::list_numbered(rank_dir, format::kAttemptPrefix);
  if (attempts.empty()) throw Error(rank_dir.string() + " was emptied while it was being read");
  return attempts.back();
}

}  // namespace stepscope
