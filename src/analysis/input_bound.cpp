#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "analysis/finding.hpp"
#include "base/units.hpp"

namespace stepscope {
namespace {

namespace fact = format::fact;

constexpr std::string_view kPhase = kBuiltinNames[kData];
constexpr std::string_view kCheaperSamples =
    "make a sample cheaper: decode, resize or tokenise once ahead of training, or keep the data "
    "on a local disk";

double cost_of(const RankDigest& rank) { return costed_phases(rank.steady).share(kPhase); }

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
  std::vector<int> affected;
  const RankDigest* worst = nullptr;
  for (const RankDigest& rank : ranks) {
    if (rank.steady.step_count < kStepsToJudge || cost_of(rank) < kFindingThreshold) continue;
    affected.push_back(rank.rank);
    if (worst == nullptr || cost_of(rank) > cost_of(*worst)) worst = &rank;
  }
  if (worst == nullptr) return std::nullopt;

  // Ranks wait for each other, so the job loses what its worst rank loses.
  const double cost = cost_of(*worst);
  const Summary& steady = worst->steady;
  const Nanos mean_step = steady.duration_ns / steady.step_count;
  const std::string where =
      ranks.size() == 1 ? ""
      : affected.size() == 1
          ? fmt::format(" on rank {}", worst->rank)
          : fmt::format(" on {}, most on rank {}", format_ranks(affected), worst->rank);
  return Finding{
      .kind = "input_bound",
      .ranks = affected,
      .phase = std::string(kPhase),
      .cost_fraction = cost,
      .message = fmt::format("{} waits for input{}: {} of step time, {} of each {} step.",
                             steady.device_phases.sum() > 0 ? "The device" : "Training", where,
                             format_percent(cost),
                             format_duration(std::llround(cost * static_cast<double>(mean_step))),
                             format_duration(mean_step)),
      .advice = advise(*worst)};
}

}  // namespace stepscope
