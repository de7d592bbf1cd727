#include "analysis/digest/trace/traced_rank.hpp"

#include <algorithm>

namespace stepscope {
namespace {

Facts facts_of(const TraceDigest& trace) {
  Facts facts;
  const auto add = [&](std::string_view key, std::string text) {
    if (!text.empty()) facts.emplace(key, std::move(text));
  };
  add(format::fact::kHost, trace.host);
  add(format::fact::kPid, trace.pid);
  add("backend", trace.backend);
  if (trace.world_size) add(format::fact::kWorldSize, std::to_string(*trace.world_size));
  if (!trace.device_models.empty()) add("device_name", trace.device_models.front());
  if (trace.has_stacks) add("with_stack", "1");
  return facts;
}

NameId builtin_id(std::string_view phase) {
  return static_cast<NameId>(std::ranges::find(kBuiltinNames, phase) - kBuiltinNames.begin());
}

void add_traced_step(Recording& recording, const TraceStep& traced) {
  const auto first_phase = static_cast<std::uint32_t>(recording.phase_times.size());
  const auto first_figure = static_cast<std::uint32_t>(recording.figures.size());
  for (auto [phase, ns] : traced.phases) {
    for (; ns > 0; ns -= format::PhaseTime::kMaxNs) {
      recording.phase_times.push_back(format::PhaseTime::of(builtin_id(phase), ns));
    }
  }
  for (const auto& [phase, ns] : traced.device_phases) {
    recording.figures.push_back({static_cast<std::uint32_t>(recording.steps.size()),
                                 Figure::Kind::kDevicePhase, builtin_id(phase),
                                 static_cast<double>(ns)});
  }
  recording.steps.push_back(
      {traced.step, traced.start_ns, traced.duration_ns, first_phase, first_figure,
       static_cast<std::uint16_t>(recording.phase_times.size() - first_phase),
       static_cast<std::uint16_t>(traced.device_phases.size()), format::kProfiled});
}

}  // namespace

std::vector<Recording> recordings_of(std::span<const JobFile> files) {
  std::vector<Recording> recordings;
  for (const JobFile& file : files) {
    if (recordings.empty() || recordings.back().attempt != file.attempt) {
      Recording& recording = recordings.emplace_back();
      recording.attempt = file.attempt;
      recording.state = State::kUnknown;
      recording.facts = facts_of(file.digest);
      recording.names.assign(kBuiltinNames.begin(), kBuiltinNames.end());
    }
    for (const TraceStep& step : file.digest.steps) add_traced_step(recordings.back(), step);
  }
  return recordings;
}

RankDigest digest_traced_rank(std::span<JobFile> files, std::span<const Recording> recordings) {
  RankDigest rank = digest_rank(files.front().rank, files.front().path, recordings);
  rank.has_step_log = false;
  for (JobFile& file : files) {
    WindowDigest& window = rank.windows.emplace_back();
    window.attempt = file.attempt;
    window.complete = !file.digest.truncated;
    window.trace = file.path;
    if (const auto& steps = file.digest.steps; !steps.empty()) {
      window.first_step = std::ranges::min_element(steps, {}, &TraceStep::step)->step;
      window.last_step = std::ranges::max_element(steps, {}, &TraceStep::step)->step;
    }
    add_window_trace(rank, window, std::move(file.digest));
  }
  if (rank.all.step_count == 0) {
    rank.all.timed.ns = rank.all.duration_ns = rank.traces->judged_ns;
    rank.all.timed.phases = rank.all.phases = rank.traces->phases;
    rank.all.device_phases = rank.traces->device_phases;
  }
  // The profiler's schedule has left the warm-up out.
  rank.warmup = {};
  rank.steady = rank.all;
  return rank;
}

}  // namespace stepscope
