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
  return rank.is_traced ? rank.traces->device.has_value() : rank.steady.by_device();
}

double cost_of(const RankDigest& rank) {
  if (rank.is_traced && starves_device(rank)) return idle_costs_of(rank).data;
  if (!rank.is_traced && rank.steady.timed.count < kStepsToJudge) return 0;
  // One stall is an incident.
  const JudgedPart judged = judged_part(rank);
  if (judged.pauses[kData].is_one_off() && lasting_share_of(judged, kData) == 0) return 0;
  return rank.steady.timed.phases.share(kPhase);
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
  return 2 * steady.epoch_start_data_ns > steady.timed.phases.of(kPhase) &&
         2 * steady.epoch_starts <= steady.timed.count;
}

// Without their fetches: a step's batches take `max(workers, 1) * step` to make if the loader is
// the bottleneck, and with no workers only the wait.
double making_in_steps(const RankDigest& rank, std::int64_t workers) {
  if (rank.loader)
    return fraction(rank.loader->making_ns, rank.steady.timed.per_step(rank.steady.timed.ns));
  // A device idles through only a part of the host's wait.
  return workers == 0 ? rank.steady.phases.share(kPhase) : static_cast<double>(workers);
}

std::string describe_loader(const RankDigest& rank, std::int64_t workers) {
  if (rank.loader) {
    return fmt::format(
        "The DataLoader has num_workers={}. A sample takes a worker {}, {} of that on the CPU, and "
        "the workers are busy {} of the time.",
        workers, format_duration(rank.loader->sample_ns), format_percent(rank.loader->cpu_fraction),
        format_percent(rank.loader->busy_fraction));
  }
  if (workers > 0) return fmt::format("The DataLoader has num_workers={}.", workers);
  const double samples = rank.steady.timed.work.of(kBuiltinNames[kSamples]);
  const auto wait_ns = static_cast<double>(rank.steady.phases.of(kPhase)) *
                       fraction(rank.steady.timed.count, rank.steady.step_count);
  return fmt::format(
      "The DataLoader has num_workers=0, so training stands still while each batch is made{}.",
      samples >= 1
          ? fmt::format(", at {} a sample", format_duration(std::llround(wait_ns / samples)))
          : "");
}

std::string advise_on_workers(const RankDigest& rank, std::int64_t workers, double cost) {
  const Facts& facts = rank.latest().facts;
  const std::int64_t ranks_here =
      std::max<std::int64_t>(facts.number(fact::kLocalWorldSize).value_or(1), 1);
  const std::int64_t cores =
      std::max<std::int64_t>(facts.number(fact::kCores).value_or(1) / ranks_here, 1);
  const std::string seen = describe_loader(rank, workers);
  if (rank.loader && rank.loader->busy_fraction < 0.5) {
    return seen +
           " So more of them will not help. If some batches take far longer than others, raise "
           "prefetch_factor; otherwise it is handing batches over that is slow: make them a few "
           "large tensors, not many small objects.";
  }
  // One worker is needed for each stretch of other work that fits into the making.
  constexpr double kMostWorkers = 1e6;
  const double busy = making_in_steps(rank, workers) / std::max(1 - cost, 0.01);
  const auto needed = static_cast<std::int64_t>(
      std::min(std::max(std::ceil(busy), static_cast<double>(workers) + 1), kMostWorkers));
  if (needed <= cores) return fmt::format("{} Try num_workers={}.", seen, needed);
  const std::string shortage =
      fmt::format("{} Keeping up takes about {} workers, but this process has {}.", seen, needed,
                  counted(cores, "core"));
  const std::string cheaper = fmt::format(
      "{}{}", workers < cores ? fmt::format("try {} and ", cores) : "", kCheaperSamples);
  if (!rank.loader) {
    return fmt::format(
        "{} If samples wait for storage, try num_workers={} all the same; if they need the CPU, "
        "{}.",
        shortage, needed, cheaper);
  }
  if (busy * rank.loader->cpu_fraction <= static_cast<double>(cores)) {
    return fmt::format("{} Since samples mostly wait, try num_workers={} all the same.", shortage,
                       needed);
  }
  return fmt::format("{} Since samples need the CPU, {}.", shortage, cheaper);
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
  std::string advice = advise_on_workers(rank, *workers, cost_of(rank));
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
                  describe_cost(affected.cost, worst.steady.timed.ns, worst.steady.timed.count)),
      advise(worst));
}

}  // namespace stepscope
