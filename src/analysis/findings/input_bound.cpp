#include "analysis/findings/input_bound.hpp"

#include <algorithm>

#include "analysis/digest/trace/trace_digest.hpp"
#include "analysis/findings/measures/idle_costs.hpp"
#include "analysis/findings/measures/input_cause.hpp"

namespace stepscope::rules {
namespace {

// Without a step log, kernels tell when the device waited.
bool is_judged_by_kernels(const RankDigest& rank) {
  return !rank.has_step_log && rank.traces && rank.traces->device;
}

// On a busy machine workers lack cores too, and each batch is handed over late. That is the cause
// if the wait is of that size, and the workers would keep up with cores of their own.
bool load_explains_wait(const RankDigest& rank, const CpuUse& cpu, double cost) {
  if (!rank.loader || cpu.cpu_ns <= 0) return false;
  // A worker is taken to wait as long for each second on a core as the training thread does.
  const double on_core = rank.loader->cpu_fraction;
  const double net_fraction = std::max(on_core, 1 - on_core * cpu.core_wait_ns / cpu.cpu_ns);
  const double net_busy = rank.loader->busy_fraction * net_fraction;
  const double net_training =
      std::max(1 - cost - cpu.core_wait_share(), cpu.cpu_ns / cpu.wall_ns / 2);
  return net_busy < net_training && cost < kFindingThreshold + 2 * cpu.core_wait_share();
}

double input_cost(const RankDigest& rank) {
  if (is_judged_by_kernels(rank)) return idle_costs_of(rank).data;
  if (rank.has_step_log && rank.steady.timed.count < kStepsToJudge) return 0;
  // One stall is an incident.
  const JudgedPart judged = judged_part(rank);
  if (judged.pauses[kData].is_one_off() && lasting_share_of(judged, kData) == 0) return 0;
  const double cost = rank.steady.timed.phases.share(kBuiltinNames[kData]);
  return load_explains_wait(rank, judged.cpu, cost) ? 0 : cost;
}

}  // namespace

std::optional<Found<InputBound>> InputBound::find(const Job& job) {
  const Affected affected = find_affected(job.ranks, input_cost);
  if (affected.worst == nullptr) return std::nullopt;
  const RankDigest& worst = *affected.worst;
  const bool by_kernels = is_judged_by_kernels(worst);
  const Nanos startup_ns = by_kernels ? worst.traces->startup_ns() : 0;
  InputBound evidence{.basis = {worst.steady.timed.ns - startup_ns, worst.steady.timed.count},
                      .starves_device = by_kernels || worst.steady.by_device()};
  find_input_cause(job.ranks, affected, evidence);
  return Found<InputBound>{affected.impact(kBuiltinNames[kData]), evidence};
}

}  // namespace stepscope::rules
