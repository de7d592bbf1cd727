#include <fmt/format.h>

#include <algorithm>

#include "analysis/digest/trace/trace_digest.hpp"
#include "analysis/findings/finding.hpp"
#include "analysis/findings/idle_costs.hpp"
#include "analysis/findings/input_advice.hpp"
#include "analysis/findings/rank_cores.hpp"
#include "base/arithmetic.hpp"

namespace stepscope {
namespace {

constexpr std::string_view kPhase = kBuiltinNames[kData];

// Whether the cost is the time for which a device had nothing to do.
bool starves_device(const RankDigest& rank) {
  return rank.is_traced ? rank.traces->device.has_value() : rank.steady.by_device();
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

double cost_of(const RankDigest& rank) {
  if (rank.is_traced && starves_device(rank)) return idle_costs_of(rank).data;
  if (!rank.is_traced && rank.steady.timed.count < kStepsToJudge) return 0;
  // One stall is an incident.
  const JudgedPart judged = judged_part(rank);
  if (judged.pauses[kData].is_one_off() && lasting_share_of(judged, kData) == 0) return 0;
  const double cost = rank.steady.timed.phases.share(kPhase);
  return load_explains_wait(rank, judged.cpu, cost) ? 0 : cost;
}

}  // namespace

std::optional<Finding> find_input_bound(std::span<const RankDigest> ranks) {
  const Affected affected = find_affected(ranks, cost_of);
  if (affected.worst == nullptr) return std::nullopt;
  const RankDigest& worst = *affected.worst;
  const Nanos startup_ns = worst.is_traced ? worst.traces->startup_ns() : 0;
  return affected.finding(
      "input_bound", std::string(kPhase),
      fmt::format("{} waits for input{}: {}.", starves_device(worst) ? "The device" : "Training",
                  affected.where,
                  describe_cost(affected.cost, worst.steady.timed.ns - startup_ns,
                                worst.steady.timed.count)),
      advise_on_input(worst, affected.cost, own_cores(worst, ranks)));
}

}  // namespace stepscope
