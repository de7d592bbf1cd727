#include "analysis/compare/diff_side.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/arithmetic.hpp"
#include "base/units.hpp"

namespace stepscope {
namespace {

// A trace without step marks is one step.
double steps_in(const RankDigest& rank, std::int64_t marked) {
  return static_cast<double>(marked > 0 ? marked : std::ssize(rank.windows));
}

// By name: the phases whose time comes in bursts, which a median would not see. They are the
// wait for a loader, and those that most steps do not have.
std::vector<bool> find_bursty_phases(const Recording& recording, std::span<const Step> steps) {
  std::vector<std::size_t> counts(recording.names.size());
  for (const Step& step : steps)
    recording.for_each_timed_phase(step, [&](NameId name, Nanos /*ns*/) { ++counts[name]; });
  std::vector<bool> bursty(counts.size());
  for (std::size_t id = 0; id < counts.size(); ++id)
    bursty[id] = id == kData || 2 * counts[id] <= steps.size();
  return bursty;
}

// With `spreads`, every step has an even share of the bursty phases in place of its own.
void add_step_times(const Recording& recording, StepParts parts, std::string_view work,
                    bool spreads, StepTimes& times) {
  const auto bursty = spreads ? find_bursty_phases(recording, parts.later)
                              : std::vector<bool>(recording.names.size());
  const auto first = std::ssize(times);
  double bursts_ns = 0;
  double all_work = 0;
  for (const Step& step : parts.later) {
    if ((step.flags & parts.unsteady_flags) != 0 || step.clock == Clock::kPending) continue;
    double amount = work.empty() ? 1 : 0;
    for (const Figure& figure : recording.figures_of(step)) {
      if (figure.kind == Figure::Kind::kWork && recording.names[figure.name] == work)
        amount = figure.number;
    }
    const Nanos step_ns = recording.time_of(step);
    if (!std::isfinite(amount) || amount <= 0 || step_ns <= 0) continue;
    Nanos burst_ns = 0;
    recording.for_each_timed_phase(
        step, [&](NameId name, Nanos ns) { burst_ns += bursty[name] ? ns : 0; });
    times.push_back(static_cast<double>(step_ns - burst_ns) / amount);
    bursts_ns += static_cast<double>(burst_ns);
    all_work += amount;
  }
  std::for_each(times.begin() + first, times.end(),
                [&](double& time) { time += bursts_ns / all_work; });
}

// These differ between any two starts of a job.
bool is_incidental(std::string_view key) {
  namespace fact = format::fact;
  return key == fact::kPid || key == fact::kJobId || key == fact::kWallOffset ||
         key == fact::kProcessStart || key == fact::kDevices || key == fact::kBatchShapes ||
         key.starts_with(fact::kAfterSteps);
}

bool has_failed(const Report& report) { return report.diagnosis.state > State::kRunning; }

const Finding* straggler_in(const Report& report) {
  return report.has_step_logs() ? report.finding<rules::Straggler>() : nullptr;
}

// Those that wait for a straggler are as slow as it is, but their phases do not say why.
const RankDigest& pacing_rank(const Report& report) {
  if (const Finding* straggler = straggler_in(report)) return report.rank(straggler->worst_rank);
  return *std::ranges::max_element(report.ranks, {}, median_step);
}

}  // namespace

DiffSide::DiffSide(const fs::path& path, const DigestOptions& options) {
  std::vector<fs::path> runs = runs_in(path);
  if (runs.empty()) runs.push_back(path);
  for (const fs::path& run : runs) {
    Report report = analyse(find_sources({run}), Detail::kSteps, options);
    const RankDigest* slowest = &pacing_rank(report);
    const Summary& own = shown_summary(*slowest);
    if (own.timed.ns == 0) {
      throw Error(fmt::format(
          "{0} has no step to compare{1}. `stepscope report {0}` says more.", run.string(),
          has_failed(report) ? fmt::format(" (state: {})", to_string(report.diagnosis.state))
                             : ""));
    }
    step_count_ += steps_in(*slowest, own.timed.count);
    summary_.step_count += own.step_count;
    summary_.timed.count += own.timed.count;
    summary_.profiled_count += own.profiled_count;
    for (const auto& [name, ns] : own.timed.phases) summary_.timed.phases.add(name, ns);
    for (const auto& [name, amount] : own.timed.work) summary_.timed.work.add(name, amount);

    // Only that rank's steps are needed, and a long run's take much memory.
    const auto index = static_cast<std::size_t>(slowest - report.ranks.data());
    std::swap(report.recordings.front(), report.recordings[index]);
    report.recordings.resize(1);
    slowest_.push_back(index);
    reports_.push_back(std::move(report));
  }
}

std::vector<StepTimes> DiffSide::step_times(std::string_view work) const {
  std::vector<StepTimes> runs;
  for (std::size_t i = 0; i < reports_.size(); ++i) {
    const RankDigest& rank = reports_[i].ranks[slowest_[i]];
    const std::vector<Recording>& attempts = reports_[i].recordings.front();
    if (rank.all.step_count == 0) {
      runs.push_back({static_cast<double>(rank.all.duration_ns) / steps_in(rank, 0)});
      continue;
    }
    const bool takes_all = !rank.has_step_log || rank.steady.step_count == 0;
    for (const Recording& attempt : attempts) {
      if (!rank.has_step_log || &attempt == attempts.data()) runs.emplace_back();
      add_step_times(attempt,
                     takes_all ? StepParts{{}, attempt.steps} : part_steps(attempt, attempts), work,
                     rank.has_step_log, runs.back());
    }
  }
  std::erase(runs, StepTimes{});
  return runs;
}

CpuUse DiffSide::cpu_per_step() const {
  JudgedPart all;
  for (std::size_t i = 0; i < reports_.size(); ++i) {
    const JudgedPart judged = judged_part(reports_[i].ranks[slowest_[i]]);
    all.steps += judged.steps;
    all.cpu.add(judged.cpu);
  }
  return all.cpu.per(static_cast<double>(std::max<std::int64_t>(all.steps, 1)));
}

std::vector<Report> DiffSide::failures() const {
  std::vector<Report> failed;
  for (const Report& report : reports_) {
    if (!has_failed(report)) continue;
    Report& run = failed.emplace_back();
    run.paths = report.paths;
    run.diagnosis = report.diagnosis;
    run.ranks = report.ranks;
  }
  return failed;
}

DiffSide::OpRates DiffSide::rates(bool of_kernels) const {
  OpRates rates;
  double steps = 0;
  const auto add = [&](const auto& total, Nanos self_ns) {
    OpRate& rate = rates[total.name];
    rate.calls += static_cast<double>(total.calls);
    rate.ns += static_cast<double>(total.total_ns);
    rate.self_ns += static_cast<double>(self_ns);
  };
  for (const Report& report : reports_) {
    for (const RankDigest& rank : report.ranks) {
      if (!rank.traces || (of_kernels && !rank.traces->device)) continue;
      steps += steps_in(rank, std::ssize(rank.traces->steps));
      if (const auto& device = rank.traces->device; of_kernels && device) {
        for (const NamedTotal& kernel : device->top_kernels) add(kernel, kernel.total_ns);
      } else {
        for (const OpTotal& op : rank.traces->ops) add(op, op.self_ns);
      }
    }
  }
  for (auto& [name, rate] : rates)
    rate = {rate.calls / steps, rate.ns / steps, rate.self_ns / steps};
  return rates;
}

std::map<std::string, std::string> DiffSide::setup() const {
  std::map<std::string, std::set<std::string>> values;
  for (const Report& report : reports_) {
    values["ranks"].insert(std::to_string(report.ranks.size()));
    for (const RankDigest& rank : report.ranks) {
      values["clock"].emplace(to_string(shown_summary(rank).timed.clock));
      for (const auto& [key, value] : rank.latest().facts) {
        if (!is_incidental(key)) values[key].insert(value);
      }
    }
  }
  std::map<std::string, std::string> joined;
  for (const auto& [key, all] : values) joined[key] = fmt::format("{}", fmt::join(all, ", "));
  for (const auto& [name, amount] : summary_.timed.work)
    joined[name + " per step"] = format_amount(amount / step_count_);
  return joined;
}

std::vector<Warning> DiffSide::warnings() const {
  using enum Warning::Kind;
  std::vector<Warning> all;
  for (const Report& report : reports_) {
    std::ranges::copy(report.warnings, std::back_inserter(all));
    const auto warn = [&](Warning::Kind kind, std::int64_t count = 0) {
      all.push_back({.kind = kind, .file = report.paths.front(), .count = count});
    };
    if (report.diagnosis.state == State::kRunning) warn(kStillRunning);
    if (const Finding* straggler = straggler_in(report))
      warn(kStragglerCompared, straggler->worst_rank);
    if (!report.others.empty()) warn(kLastTrainingCompared, std::ssize(report.others) + 1);
    const auto trains = [](const Recording& attempt) { return attempt.stage() == "train"; };
    const auto attempts = std::ranges::count_if(report.recordings.front(), trains);
    if (report.has_step_logs() && attempts > 1) warn(kAttemptsCompared, attempts);
  }
  return all;
}

}  // namespace stepscope
