#include "analysis/digest/digest.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "analysis/digest/trainings.hpp"
#include "base/arithmetic.hpp"
#include "base/statistics.hpp"

namespace stepscope {
namespace {

// An attempt's first step is warm-up. So is an unbroken row of slow ones after it, and all up to
// one that compiles before four have passed without, among the first 20 and the first quarter.
std::size_t count_warmup(const Recording& recording) {
  constexpr std::size_t kSettledAfter = 4;
  constexpr std::size_t kMostSteps = 20;
  constexpr std::size_t kTypicalOf = 200;
  const std::span<const Step> steps = recording.steps;
  if (steps.empty()) return 0;
  std::vector<Nanos> durations;
  for (const Step& step : steps.first(std::min(steps.size(), kTypicalOf))) {
    if (step.clock != Clock::kPending) durations.push_back(recording.time_of(step));
  }
  const Nanos typical = median(durations);  // The first step is never pending.

  std::size_t warmup = 1;
  for (std::size_t i = 1; i < std::min(kMostSteps, steps.size() / 4); ++i) {
    const bool still_slow = i == warmup && recording.time_of(steps[i]) > 2 * typical;
    const bool compiled =
        std::ranges::any_of(recording.phases_of(steps[i]),
                            [](format::PhaseTime time) { return time.name() == kCompile; });
    if (still_slow || (compiled && i - warmup < kSettledAfter)) warmup = i + 1;
  }
  return warmup;
}

class SummaryBuilder {
 public:
  // Sums by id first: a name is looked up once for an attempt, not once for each step.
  void add(const Recording& recording, std::span<const Step> steps,
           std::uint8_t without_flags = 0) {
    const std::size_t names = recording.names.size();
    std::vector<Nanos> phases(names);
    std::vector<Nanos> timed(names, -1);
    std::vector<double> device(names, -1);
    std::vector<double> work(names, -1);
    durations_.reserve(durations_.size() + steps.size());
    for (const Step& step : steps) {
      if ((step.flags & without_flags) != 0) continue;
      ++summary_.step_count;
      add_saturating(summary_.duration_ns, step.duration_ns);
      if ((step.flags & format::kProfiled) != 0) ++summary_.profiled_count;
      for (const auto time : recording.phases_of(step))
        add_saturating(phases[time.name()], time.ns());
      if (step.clock == Clock::kPending) continue;
      add_timed(recording, step, timed);
      for (const Figure& figure : recording.figures_of(step)) {
        if (figure.kind > Figure::Kind::kWork || !std::isfinite(figure.number)) continue;
        double& total = (figure.kind == Figure::Kind::kWork ? work : device)[figure.name];
        total = std::max(total, 0.0) + figure.number;
      }
    }
    for (std::size_t i = 1; i <= names; ++i) {
      const std::size_t id = i % names;  // `other` comes last
      const std::string& name = recording.names[id];
      if (phases[id] > 0) summary_.phases.add(name, phases[id]);
      if (timed[id] >= 0) summary_.timed.phases.add(name, timed[id]);
      if (device[id] >= 0) summary_.device_phases.add(name, std::llround(device[id]));
      if (work[id] >= 0) summary_.timed.work.add(name, work[id]);
    }
  }

  Summary finish() {
    TimedSteps& timed = summary_.timed;
    timed.count = std::ssize(durations_);
    if (timed.count == 0) return std::move(summary_);
    if (2 * on_device_ >= timed.count) timed.clock = Clock::kDevice;
    summary_.step_time = {.median_ns = median(durations_),
                          .mean_ns = timed.per_step(timed.ns),
                          .p99_ns = percentile(durations_, 99),
                          .max_ns = std::ranges::max(durations_)};
    return std::move(summary_);
  }

 private:
  // A phase that no step has had is -1 in `totals`.
  void add_timed(const Recording& recording, const Step& step, std::vector<Nanos>& totals) {
    add_saturating(summary_.timed.ns, durations_.emplace_back(recording.time_of(step)));
    if (step.clock == Clock::kDevice) ++on_device_;
    const bool opened_loader = (step.flags & format::kOpenedLoader) != 0;
    if (opened_loader) ++summary_.epoch_starts;
    recording.for_each_timed_phase(step, [&](NameId name, Nanos ns) {
      totals[name] = std::max<Nanos>(totals[name], 0);
      add_saturating(totals[name], ns);
      if (opened_loader && name == kData) add_saturating(summary_.epoch_start_data_ns, ns);
    });
  }

  Summary summary_;
  std::vector<Nanos> durations_;
  std::int64_t on_device_ = 0;
};

// Without the last ones, which the device had not finished.
std::span<const Step> finished_part(std::span<const Step> steps) {
  while (!steps.empty() && steps.back().clock == Clock::kPending)
    steps = steps.first(steps.size() - 1);
  return steps;
}

// Nothing unless the device lacked so many steps at the end that it matters.
std::optional<Warning> warn_of_unfinished(const Recording& recording) {
  const auto awaited = std::ranges::count_if(recording.steps, [](const Step& step) {
    return (step.flags & format::kAwaitsDevice) != 0 && step.clock != Clock::kDevice;
  });
  if (is_living(recording.state) || awaited < 2 || 4 * awaited < std::ssize(recording.steps))
    return std::nullopt;
  const bool has_none = std::ranges::count(recording.steps, Clock::kDevice, &Step::clock) == 0;
  using enum Warning::Kind;
  return Warning{.kind = has_none ? kNoDeviceTimes : kStepsWithoutDeviceTimes, .count = awaited};
}

// When this process last ended a step of an earlier attempt; 0 if it never did.
Nanos busy_until(const Recording& recording, std::span<const Recording> earlier) {
  for (std::size_t i = earlier.size(); i-- > 0;) {
    const auto& steps = earlier[i].steps;
    if (!steps.empty() && in_one_process(earlier[i], recording))
      return steps.back().start_ns + steps.back().duration_ns;
  }
  return 0;
}

AttemptDigest digest_attempt(const Recording& recording, Nanos busy_until_ns) {
  AttemptDigest digest{recording.attempt, recording.state, recording.failure, {}, {}, {},
                       recording.facts};
  if (recording.failure)
    digest.out_of_memory = read_out_of_memory(*recording.failure, recording.facts);
  digest.dir = recording.dir;
  digest.vitals = recording.vitals;
  if (recording.steps.empty()) return digest;
  digest.first_step = recording.steps.front().step;
  digest.last_step = recording.steps.back().step;
  if (const auto born = recording.facts.number(format::fact::kProcessStart)) {
    digest.startup_ns =
        std::max<Nanos>(recording.steps.front().start_ns - std::max(*born, busy_until_ns), 0);
  }
  return digest;
}

}  // namespace

Totals<double> Summary::rates() const {
  Totals<double> rates;
  if (timed.ns <= 0 || timed.count == 0) return rates;
  const auto per_second = [&](double amount) {
    return amount * kSecond / static_cast<double>(timed.ns);
  };
  rates.add("steps", per_second(static_cast<double>(timed.count)));
  for (const auto& [name, amount] : timed.work) {
    if (name != "steps") rates.add(name, per_second(amount));
  }
  return rates;
}

StepParts part_steps(const Recording& recording, std::span<const Recording> attempts) {
  const auto trains = [](const Recording& attempt) {
    return attempt.stage() == "train" && !attempt.steps.empty();
  };
  if (recording.stage() != "train" && std::ranges::any_of(attempts, trains)) return {};
  const std::span<const Step> steps = recording.steps;
  const std::size_t first_steady = count_warmup(recording);
  StepParts parts{steps.first(first_steady), steps.subspan(first_steady)};
  const auto is_profiled = [](const Step& step) { return (step.flags & format::kProfiled) != 0; };
  if (!std::ranges::all_of(parts.later, is_profiled)) parts.unsteady_flags = format::kProfiled;
  return parts;
}

Summary summarise_all(std::span<const Recording> recordings) {
  SummaryBuilder all;
  for (const Recording& recording : recordings) all.add(recording, recording.steps);
  return all.finish();
}

RankDigest digest_rank(int rank, std::string source, std::span<const Recording> recordings,
                       std::span<const Recording> earlier) {
  RankDigest digest;
  digest.rank = rank;
  digest.source = std::move(source);
  SummaryBuilder warmup;
  SummaryBuilder steady;
  const auto losses = find_restart_losses(recordings);
  for (const Recording& recording : recordings) {
    const Nanos busy = std::max(busy_until(recording, recordings.first(digest.attempts.size())),
                                busy_until(recording, earlier));
    AttemptDigest& attempt = digest.attempts.emplace_back(digest_attempt(recording, busy));
    attempt.loss = losses[digest.attempts.size() - 1];
    digest.dropped_events += recording.lost_records;
    digest.warnings.insert(digest.warnings.end(), recording.warnings.begin(),
                           recording.warnings.end());
    // While a job runs, a record may only be waiting for the disk.
    if (recording.lost_records > 0 && recording.state != State::kRunning) {
      digest.warnings.push_back({.kind = Warning::Kind::kLostRecords,
                                 .count = static_cast<std::int64_t>(recording.lost_records)});
    }
    if (auto warning = warn_of_unfinished(recording))
      digest.warnings.push_back(std::move(*warning));
    const std::span<const Step> steps = recording.steps;
    add_windows(digest, recording);
    add_memory(digest.memory, recording, steps.subspan(count_warmup(recording)));
    const StepParts parts = part_steps(recording, recordings);
    warmup.add(recording, parts.warmup);
    steady.add(recording, parts.later, parts.unsteady_flags);
    if (recordings.size() > 1) {
      SummaryBuilder own;
      own.add(recording, parts.later, parts.unsteady_flags);
      attempt.steady = own.finish();
      attempt.all = summarise_all({&recording, 1});
    }
    if (recording.dir.empty() || parts.later.empty()) continue;
    attempt.history = digest_history(rank, recording, parts.warmup.size());
    if (const auto loader = digest_loader(recording, parts.later)) digest.loader = loader;
    if (const std::int64_t left_out = attempt.history.incidents_left_out; left_out > 0) {
      digest.warnings.push_back({.kind = Warning::Kind::kUnlistedIncidents, .count = left_out});
    }
  }
  digest.all = summarise_all(recordings);
  digest.warmup = warmup.finish();
  digest.steady = steady.finish();
  if (recordings.size() == 1) {
    digest.attempts.front().all = digest.all;
    digest.attempts.front().steady = digest.steady;
  }
  constexpr std::size_t kRecentSteps = 100;
  const auto last = finished_part(part_steps(recordings.back(), recordings).later);
  SummaryBuilder recent;
  recent.add(recordings.back(), last.last(std::min(last.size(), kRecentSteps)));
  digest.recent = recent.finish();
  return digest;
}

}  // namespace stepscope
