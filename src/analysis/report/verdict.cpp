#include "analysis/report/verdict.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "analysis/digest/regularity.hpp"
#include "analysis/digest/trace/trace_digest.hpp"
#include "analysis/findings/idle_costs.hpp"
#include "analysis/findings/step_straggler.hpp"
#include "base/arithmetic.hpp"
#include "base/units.hpp"

namespace stepscope {
namespace {

// Above this share of unplaced time, a problem could hide in it.
constexpr double kMostUnplaced = 0.25;
constexpr std::string_view kDeviceDataMissing = "device data missing";
// From this share of step time, waits for a core are the verdict. Below it they are a hint.
constexpr double kCoreWaitLeads = 0.25;
constexpr std::string_view kFreeTheCores =
    "More threads want its cores than there are. See what else runs there, or give the job cores "
    "of its own; if they are its own threads, lower OMP_NUM_THREADS or num_workers.";

struct Judgement {
  std::string text = {};
  std::string remedy = {};
  bool names_evaluation = false;
  bool names_core_wait = false;
};

// The largest share that a phase has on any rank with enough steps.
double largest_share(const Report& report, NameId phase) {
  double largest = 0;
  for (const RankDigest& rank : report.ranks) {
    if (rank.steady.timed.count < kStepsToJudge) continue;
    largest = std::max(largest, rank.steady.timed.phases.share(kBuiltinNames.at(phase)));
  }
  return largest;
}

std::int64_t most_steps(const Report& report, Summary RankDigest::*which) {
  std::int64_t most = 0;
  for (const RankDigest& rank : report.ranks) most = std::max(most, (rank.*which).timed.count);
  return most;
}

// "eval takes 12% of step time"; empty if that is not worth a word.
std::string describe_evaluation(const Report& report) {
  double share = 0;
  for (const RankDigest& rank : report.ranks)
    share = std::max(share, lasting_share_of(judged_part(rank), kEval));
  return share < kFindingThreshold
             ? ""
             : fmt::format("eval takes {} of step time", format_percent(share));
}

// Empty unless the incidents like `worst` come at a fixed interval.
std::string advise_on_incidents(const Report& report, const Incident& worst) {
  std::vector<Regularity::Occurrence> alike;
  for (const Incident& incident : report.incidents) {
    if (incident.rank == worst.rank && incident.attempt == worst.attempt &&
        incident.phase == worst.phase) {
      alike.push_back({incident.step, incident.excess_ns});
    }
  }
  const std::int64_t period = alike.size() < 3 ? 0 : Regularity(alike, alike.front().step).period();
  if (period < 2) return "";
  return fmt::format(
      "They come every {} steps. Look for what the script does that often, such as logging or "
      "an upload, and do it less often or on another thread.",
      period);
}

// Without waits and slow steps: a single stall is an incident.
double usual_share(const RankDigest& rank, std::string_view phase) {
  double own_ns = 0;
  double all_ns = 0;
  for (const AttemptDigest& attempt : rank.attempts) {
    const Blocks& blocks = attempt.history.blocks;
    const auto column =
        static_cast<std::size_t>(std::ranges::find(blocks.phases, phase) - blocks.phases.begin());
    for (std::size_t i = 0; i < blocks.blocks.size(); ++i) {
      all_ns += blocks.blocks[i].ns;
      if (column < blocks.phases.size()) own_ns += blocks.own_ns(i, column);
    }
  }
  return all_ns > 0 ? own_ns / all_ns : 0;
}

// The largest share of a usual step that is in no known phase, on any rank.
double unplaced_share(const Report& report) {
  double largest = 0;
  for (const RankDigest& rank : report.ranks) {
    if (rank.steady.step_count >= kStepsToJudge)
      largest = std::max(largest, usual_share(rank, kBuiltinNames[kOther]));
  }
  return largest;
}

const RankDigest& most_contended(const Report& report) {
  return *std::ranges::max_element(report.ranks, {}, core_wait_share);
}

std::string describe_core_wait(const Report& report) {
  const RankDigest& rank = most_contended(report);
  return fmt::format("{} waited for a free core for {} of step time",
                     report.ranks.size() > 1 ? rank_and_host(rank) : "the training thread",
                     format_percent(core_wait_share(rank)));
}

// With an accelerator, the host's waits cost nothing while the device has work queued.
bool core_wait_costs(const RankDigest& rank, double from_share) {
  return !rank.steady.by_device() && rank.steady.step_count >= kStepsToJudge &&
         core_wait_share(rank) >= from_share;
}

Judgement judge_machine(const Report& report) {
  if (!core_wait_costs(most_contended(report), kCoreWaitLeads)) return {};
  return {.text = fmt::format("The machine is busy: {}.", describe_core_wait(report)),
          .remedy = std::string(kFreeTheCores),
          .names_core_wait = true};
}

// Empty unless the incidents together cost as much as a finding.
Judgement judge_incidents(const Report& report) {
  std::vector<JobIncident> groups = group_incidents(report.incidents);
  const bool busy = core_wait_share(most_contended(report)) >= kBusyMachine;
  // On a busy machine, a wait that no rank caused is for threads that had no core.
  std::erase_if(groups, [&](const JobIncident& group) {
    return busy && (group.incident->contended || group.incident->waited);
  });
  if (groups.empty()) return {};
  Nanos lost = 0;
  for (const JobIncident& group : groups) add_saturating(lost, group.incident->excess_ns);
  const Incident& worst = *groups.front().incident;
  const double share = fraction(lost, judged_part(report.rank(worst.rank)).duration_ns);
  if (share < kFindingThreshold) return {};
  const std::string what = describe_excess(worst, "more", "`") +
                           (report.ranks.size() > 1 ? fmt::format(" on rank {}", worst.rank) : "");
  if (groups.size() == 1) {
    const bool all_clear = !busy && unplaced_share(report) <= kMostUnplaced;
    return {fmt::format("{} {} spent {}.",
                        all_clear ? "Nothing lasting stands out, but step" : "Step", worst.step,
                        what)};
  }
  return {fmt::format("{} slow steps cost {} of step time. The worst, step {}, spent {}.",
                      format_count(std::ssize(groups)), format_percent(std::min(share, 1.0)),
                      worst.step, what),
          advise_on_incidents(report, worst)};
}

// Where no rank was seen to wait for another, an imbalance is still worth a word. It shows only in
// the phases in which nobody waits. Empty if there is none.
Judgement judge_imbalance(const Report& report) {
  constexpr double kOutOfBalance = 0.25;
  std::vector<const RankDigest*> ranks;
  for (const RankDigest& rank : report.ranks) {
    // A pipeline's stages differ by design.
    const Facts& facts = rank.latest().facts;
    const char* unstated = facts.contains(format::fact::kPointToPoint) ? "" : "/1";
    if (!facts.text(format::fact::kPipelineStage).value_or(unstated).ends_with("/1")) return {};
    if (rank.steady.step_count >= kStepsToJudge) ranks.push_back(&rank);
  }
  if (ranks.size() < 2) return {};
  for (const NameId id : {kForward, kOptimizer, kOther}) {
    const std::string_view phase = kBuiltinNames.at(id);
    std::vector<std::pair<double, int>> shares;
    shares.reserve(ranks.size());
    for (const RankDigest* rank : ranks) shares.emplace_back(usual_share(*rank, phase), rank->rank);
    std::ranges::sort(shares);
    const double typical = shares[(shares.size() - 1) / 2].first;
    const auto [most, rank] = shares.back();
    if (most - typical < kOutOfBalance + core_wait_share(report.rank(rank))) continue;
    return {
        fmt::format("Ranks are out of balance: `{}` takes {} of a step on rank {}, and {} on a "
                    "typical one.",
                    phase, format_percent(most), rank, format_percent(typical)),
        "The others probably wait for it. A window on all ranks, as from `stepscope run --steps "
        "10:15`, shows whether they do, and what that costs."};
  }
  return {};
}

const RankDigest* find_out_of_memory(const Report& report) {
  const auto found = std::ranges::find_if(
      report.ranks, [](const RankDigest& rank) { return rank.latest().out_of_memory.has_value(); });
  return found == report.ranks.end() ? nullptr : &*found;
}

std::string describe_out_of_memory(const OutOfMemory& error) {
  std::string text = "The device ran out of memory";
  if (error.requested) text += fmt::format(" when asked for {}", format_bytes(*error.requested));
  if (error.allocated && error.reserved) {
    text += fmt::format(", with {} allocated of {} reserved", format_bytes(*error.allocated),
                        format_bytes(*error.reserved));
  }
  if (!error.batch_shapes) return text + ".";
  std::vector<std::string> shapes;
  for (const auto& sizes : *error.batch_shapes)
    shapes.push_back(fmt::format("[{}]", fmt::join(sizes, ", ")));
  return fmt::format("{}. The batch's shapes were {}.", text, fmt::join(shapes, ", "));
}

std::string advise_on_out_of_memory(const OutOfMemory& error) {
  if (error.requested && error.allocated && error.reserved &&
      *error.reserved - *error.allocated > *error.requested) {
    return "Enough was reserved, but in pieces. Try "
           "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True.";
  }
  return "Use a smaller batch with gradient accumulation, activation checkpointing, or lower "
         "precision.";
}

bool lacks_device_data(const TraceDigest& trace) {
  return trace.lacks_device_events ||
         std::ranges::count(trace.warnings, Warning::Kind::kNoDeviceEvents, &Warning::kind) > 0;
}

// Why a problem could hide from the findings in this trace; else empty.
std::string blind_spot_of(const TraceDigest& trace) {
  if (trace.judged_ns == 0) return "the trace has no step, operator or kernel";
  if (trace.truncated) return "a trace is truncated, so the device's work may be missing from it";
  if (lacks_device_data(trace)) return std::string(kDeviceDataMissing);
  if (trace.device) return "";
  Nanos in_ops = 0;
  for (const OpTotal& op : trace.ops) add_saturating(in_ops, op.self_ns);
  const double unknown =
      std::min(trace.phases.share(kBuiltinNames[kOther]), 1 - fraction(in_ops, trace.judged_ns));
  if (unknown <= kMostUnplaced) return "";
  return fmt::format("{} of the time is in no operator and no known phase",
                     format_percent(unknown));
}

std::string judge_traces(const Report& report) {
  for (const RankDigest& rank : report.ranks) {
    const std::string blind_spot = blind_spot_of(*rank.traces);
    if (!blind_spot.empty()) return fmt::format("Cannot tell: {}.", blind_spot);
  }
  return std::string(kNothingStandsOut);
}

// What makes the costs of findings from traces less sure than they look.
void add_trace_hints(Report& report) {
  for (const Finding& finding : report.findings) {
    if (finding.kind != "launch_bound" && finding.kind != "sync_stalls" &&
        finding.kind != "device_idle") {
      continue;
    }
    const RankDigest& rank =
        *std::ranges::find(report.ranks, finding.worst_rank, &RankDigest::rank);
    if (idle_costs_of(rank).is_corrected) break;
    report.hints.push_back(
        fmt::format("Profiling{} slows the host, so these idle times are upper limits.{}",
                    rank.traces->has_stacks ? ", and with_stack=True most of all," : "",
                    rank.traces->steps.empty() && rank.traces->startup.empty()
                        ? " Without steps, start-up counts too: call the profiler's step()."
                        : ""));
    break;
  }
}

// Only a wait for data that was seen, and was short, shows that.
bool input_keeps_up(const Report& report) {
  const auto fetches = [](const RankDigest& rank) {
    return rank.steady.phases.of(kBuiltinNames[kData]) > 0;
  };
  return std::ranges::any_of(report.ranks, fetches) &&
         largest_share(report, kData) < kFindingThreshold;
}

// Some findings come from windows alone, and a window without its device's events cannot give them.
std::string judge_windows(const Report& report) {
  const auto is_blind = [](const RankDigest& rank) {
    return rank.traces && lacks_device_data(*rank.traces);
  };
  return std::ranges::any_of(report.ranks, is_blind)
             ? fmt::format("Cannot tell: the steps show no problem, but a window has {}.",
                           kDeviceDataMissing)
             : std::string(kNothingStandsOut);
}

Judgement judge_phases(const Report& report) {
  if (const double other = unplaced_share(report); other > kMostUnplaced) {
    return {
        fmt::format("Cannot tell: {} of step time is in no known phase.", format_percent(other))};
  }
  std::vector<std::string> costs;
  for (const NameId phase : {kEval, kCheckpoint, kCompile, kGc}) {
    const double share = largest_share(report, phase);
    if (share >= kFindingThreshold)
      costs.push_back(fmt::format("{} takes {}", kBuiltinNames.at(phase), format_percent(share)));
  }
  if (costs.empty()) return {judge_windows(report)};
  return {.text = fmt::format("{} {} of step time.",
                              input_keeps_up(report) ? "Input keeps up, but" : "Besides training,",
                              fmt::join(costs, " and ")),
          .names_evaluation = largest_share(report, kEval) >= kFindingThreshold};
}

Judgement judge(const Report& report) {
  if (!report.findings.empty()) return {report.findings.front().message};
  if (report.is_traced()) return {judge_traces(report)};
  if (most_steps(report, &RankDigest::all) == 0) return {"Cannot tell: no step has ended."};
  if (const auto steady = most_steps(report, &RankDigest::steady); steady < kStepsToJudge) {
    return {fmt::format("Cannot tell: only {} after warm-up, and it takes {}.",
                        counted(steady, "step"), kStepsToJudge)};
  }
  for (const auto judge_part : {judge_imbalance, judge_incidents, judge_machine}) {
    if (Judgement verdict = judge_part(report); !verdict.text.empty()) return verdict;
  }
  return judge_phases(report);
}

}  // namespace

void give_verdict(Report& report) {
  Judgement verdict = judge(report);
  report.verdict = std::move(verdict.text);
  report.remedy = std::move(verdict.remedy);
  add_trace_hints(report);
  if (report.is_traced()) return;
  if (const std::string evaluation = describe_evaluation(report); !evaluation.empty()) {
    report.hints.push_back(
        fmt::format("{}Evaluate less often, or on fewer batches.",
                    verdict.names_evaluation ? "" : fmt::format("Besides, {}. ", evaluation)));
  }
  if (!verdict.names_core_wait && core_wait_costs(most_contended(report), kBusyMachine)) {
    report.hints.push_back(
        fmt::format("Besides, {}. {}", describe_core_wait(report), kFreeTheCores));
  }
  if (std::ranges::count(report.findings, "straggler", &Finding::kind) == 0 &&
      (report.remedy.empty() || verdict.names_core_wait)) {
    if (std::string blind = straggler_blind_spot(report.ranks); !blind.empty())
      report.hints.push_back(std::move(blind));
  }
  if (report.verdict == kNothingStandsOut && report.diagnosis.state > State::kHung) {
    report.verdict = "The job did not finish. Nothing stands out in the steps that it did.";
  }
  if (const auto& restarts = report.restarts; restarts && report.verdict == kNothingStandsOut) {
    if (const double lost = fraction(restarts->lost_ns(), restarts->total_ns);
        lost >= kFindingThreshold) {
      report.verdict = fmt::format("Steps are fine, but restarts have lost {} of the job's time.",
                                   format_percent(lost));
    }
  }
  if (report.diagnosis.state == State::kHung) {
    report.verdict = "The job hangs.";
    report.remedy = "`stepscope status` shows the stacks.";
  }
  if (const RankDigest* rank = find_out_of_memory(report)) {
    const OutOfMemory error = rank->latest().out_of_memory.value_or(OutOfMemory{});
    report.verdict = describe_out_of_memory(error);
    report.remedy = advise_on_out_of_memory(error);
  }
  if (const double other = unplaced_share(report); other > kMostUnplaced) {
    report.hints.push_back(fmt::format(
        "{} of a step is `other`: code outside a DataLoader, a module's call, backward and the "
        "optimizer. Mark it to see it: `with stepscope.phase(\"data\"):` around your own batch "
        "loading, `with stepscope.phase(\"forward\"):` around a compiled function or a direct "
        "model.forward(), and any name around the rest.",
        other > 0.5 ? "Most" : "Much"));
  }
  const auto finished = [](const RankDigest& rank) {
    // One that has trained has left a warning of its own.
    return rank.latest().state == State::kFinished &&
           !rank.latest().facts.contains(format::fact::kTrained);
  };
  if (most_steps(report, &RankDigest::all) == 0 && std::ranges::any_of(report.ranks, finished)) {
    report.hints.emplace_back(
        "No optimizer step was seen, and no call of step(). If the loop updates its weights by "
        "hand, try `stepscope run --step-on batch`, or call stepscope.step() in it.");
  }
}

}  // namespace stepscope
