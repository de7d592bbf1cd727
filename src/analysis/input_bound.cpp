#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "analysis/finding.hpp"
#include "analysis/idle_costs.hpp"
#include "analysis/ranking.hpp"
#include "analysis/trace_digest.hpp"
#include "base/units.hpp"

namespace stepscope {
namespace {

namespace fact = format::fact;

constexpr std::string_view kPhase = kBuiltinNames[kData];
constexpr std::string_view kCheaperSamples =
    "make a sample cheaper: decode, resize or tokenise once ahead of training, or keep the data "
    "on a local disk";

// Whether the cost is the time for which a device had nothing to do.
bool starves_device(const RankDigest& rank) {
  return rank.is_traced ? rank.traces->device.has_value() : rank.steady.device_phases.sum() > 0;
}

double cost_of(const RankDigest& rank) {
  if (rank.is_traced && starves_device(rank)) return idle_costs_of(rank).data;
  if (!rank.is_traced && rank.steady.step_count < kStepsToJudge) return 0;
  return costed_share(rank, rank.steady, kPhase);
}

// A trace does not say how the loader is set up, but its steps show when it is slow.
std::string advise_from_trace(const TraceDigest& trace) {
  const auto wait_of = [](const TraceStep& step) { return step.phases.of(kPhase); };
  if (std::ssize(trace.steps) >= kStepsToJudge) {
    const TraceStep& longest = *std::ranges::max_element(trace.steps, {}, wait_of);
    if (fraction(wait_of(longest), trace.phases.of(kPhase)) > 0.8) {
      return fmt::format(
          "Nearly all of the wait is in step {}. If an epoch begins there, pass "
          "persistent_workers=True; otherwise raise num_workers or prefetch_factor.",
          longest.step);
    }
  }
  return fmt::format("Raise the DataLoader's num_workers{}, or {}.",
                     trace.device ? " and pass pin_memory=True" : "", kCheaperSamples);
}

// Whether most of the wait is for workers to start, and little for batches once they have.
bool waits_at_epoch_starts(const Summary& steady) {
  return 2 * steady.epoch_start_data_ns > steady.phases.of(kPhase) &&
         2 * steady.epoch_starts <= steady.step_count;
}

// A batch takes one process `max(workers, 1) * step` to make if the loader is the bottleneck
// (with no workers, only the wait), and one is needed for each stretch of other work.
std::int64_t workers_to_keep_up(std::int64_t workers, double cost) {
  const double making = workers == 0 ? cost : static_cast<double>(workers);
  const double needed = std::ceil(making / std::max(1 - cost, 0.01));
  return std::max(static_cast<std::int64_t>(needed), workers + 1);
}

std::string advise_on_workers(const Facts& facts, std::int64_t workers, double cost) {
  const std::int64_t ranks_here =
      std::max<std::int64_t>(facts.number(fact::kLocalWorldSize).value_or(1), 1);
  const std::int64_t cores =
      std::max<std::int64_t>(facts.number(fact::kCores).value_or(1) / ranks_here, 1);
  const std::int64_t needed = workers_to_keep_up(workers, cost);
  const std::string seen =
      fmt::format("The DataLoader has num_workers={}{}.", workers,
                  workers == 0 ? ", so training stands still while each batch is made" : "");
  if (needed <= cores) return fmt::format("{} Try num_workers={}.", seen, needed);
  return fmt::format(
      "{} Keeping up takes about {} workers, but this process has {}. If samples wait for storage, "
      "try num_workers={} all the same; if they need the CPU, {}{}.",
      seen, needed, counted(cores, "core"), needed,
      workers < cores ? fmt::format("try {} and ", cores) : "", kCheaperSamples);
}

std::string advise(const RankDigest& rank) {
  if (rank.is_traced) return advise_from_trace(*rank.traces);
  const Facts& facts = rank.latest().facts;
  const auto workers = facts.number(fact::kLoaderWorkers);
  if (!workers) {
    return fmt::format(
        "Prepare the next batch in the background while this one trains, for instance with a "
        "DataLoader that has num_workers above 0, or {}.",
        kCheaperSamples);
  }
  if (*workers > 0 && waits_at_epoch_starts(rank.steady)) {
    return fmt::format(
        "Most of the wait comes at the start of an epoch, before the DataLoader's workers "
        "(num_workers={}) have a batch ready. {}",
        *workers,
        facts.number(fact::kLoaderPersistent) == 1
            ? "Make epochs longer, for instance with a sampler that passes over the data "
              "repeatedly."
            : "Pass persistent_workers=True, so that they are not started again each time.");
  }
  std::string advice = advise_on_workers(facts, *workers, cost_of(rank));
  if (!rank.steady.device_phases.empty() && facts.number(fact::kLoaderPinned) == 0) {
    advice += " With pin_memory=True, batches also reach the device sooner.";
  }
  return advice;
}

}  // namespace

std::optional<Finding> find_input_bound(std::span<const RankDigest> ranks) {
  const Affected affected = find_affected(ranks, cost_of);
  if (affected.worst == nullptr) return std::nullopt;
  const RankDigest& worst = *affected.worst;
  return affected.finding(
      "input_bound", std::string(kPhase),
      fmt::format("{} waits for input{}: {}.", starves_device(worst) ? "The device" : "Training",
                  affected.where,
                  describe_cost(affected.cost, worst.steady.duration_ns, worst.steady.step_count)),
      advise(worst));
}

}  // namespace stepscope
