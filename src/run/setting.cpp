#include "run/setting.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include "base/git.hpp"
#include "base/host.hpp"

namespace stepscope {

void write_setting(Recorder& recorder, const Setting& setting) {
  namespace fact = format::fact;
  const auto write_known = [&](std::string_view key, const auto& value) {
    if (value) recorder.write_fact(key, fmt::to_string(*value));
  };
  const Nanos now = monotonic_ns();
  recorder.write_fact(fact::kWallOffset, std::to_string(wall_ns() - now));
  if (const auto age = process_age_ns()) {
    recorder.write_fact(fact::kProcessStart, std::to_string(now - *age));
  }
  recorder.write_fact(fact::kHost, host_name());
  recorder.write_fact(fact::kPid, std::to_string(::getpid()));
  recorder.write_fact(fact::kCores, std::to_string(usable_cores()));
  recorder.write_fact("stepscope", STEPSCOPE_VERSION);
  write_known(fact::kJobId, job_id());
  write_known(fact::kWorldSize, setting.placement.world_size);
  write_known(fact::kLocalWorldSize, setting.placement.local_world_size);
  std::error_code ignored;
  write_known("git_commit", git_commit(fs::current_path(ignored)));
  for (const auto& [key, value] : setting.facts) recorder.write_fact(key, value);
}

}  // namespace stepscope
