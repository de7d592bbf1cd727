#include "analysis/findings/input_advice.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "analysis/digest/trace/trace_digest.hpp"
#include "analysis/findings/finding.hpp"
#include "base/arithmetic.hpp"
#include "base/units.hpp"
#include "format/loader_facts.hpp"

namespace stepscope {
namespace {

namespace fact = format::fact;

constexpr std::string_view kDataPhase = kBuiltinNames[kData];
constexpr std::string_view kCheaperSamples =
    "make a sample cheaper: decode, resize or tokenise once ahead of training, or keep the data "
    "on a local disk";

// A sample that takes less was read from no file and not decoded: its time is Python's indexing.
constexpr double kInMemorySampleNs = 50e3;
// About what it costs to pass a batch from a worker through shared memory.
constexpr double kHandOverNs = 500e3;

// A trace does not say how the loader is set up, but its steps show when it is slow.
std::string advise_from_trace(const TraceDigest& trace) {
  const auto wait_of = [](const TraceStep& step) { return step.phases.of(kDataPhase); };
  if (std::ssize(trace.steps) >= kStepsToJudge) {
    const TraceStep& longest = *std::ranges::max_element(trace.steps, {}, wait_of);
    if (fraction(wait_of(longest), trace.phases.of(kDataPhase)) > 0.8) {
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
  return 2 * steady.epoch_start_data_ns > steady.timed.phases.of(kDataPhase) &&
         2 * steady.epoch_starts <= steady.timed.count;
}

// Without their fetches: a step's batches take `max(workers, 1) * step` to make if the loader is
// the bottleneck, and with no workers only the wait.
double making_in_steps(const RankDigest& rank, std::int64_t workers) {
  if (rank.loader)
    return fraction(rank.loader->making_ns, rank.steady.timed.per_step(rank.steady.timed.ns));
  // A device idles through only a part of the host's wait.
  return workers == 0 ? rank.steady.phases.share(kDataPhase) : static_cast<double>(workers);
}

// What the batches of one step take to make; nothing if workers made them unseen.
std::optional<double> making_ns(const RankDigest& rank, std::int64_t workers) {
  if (rank.loader) return static_cast<double>(rank.loader->making_ns);
  if (workers > 0) return std::nullopt;
  return fraction(rank.steady.phases.of(kDataPhase), rank.steady.step_count);
}

double samples_per_step(const RankDigest& rank) {
  const TimedSteps& timed = rank.steady.timed;
  return timed.work.of(kBuiltinNames[kSamples]) / static_cast<double>(timed.count);
}

std::string describe_loader(const RankDigest& rank, std::int64_t workers) {
  const double samples = samples_per_step(rank);
  if (rank.loader) {
    const bool counts_samples = samples > 0 || rank.latest().facts.contains(fact::kLoaderBatchSize);
    return fmt::format(
        "The DataLoader has num_workers={}. A {} takes a worker {}, {} of that on the CPU, and "
        "the workers are busy {} of the time.",
        workers, counts_samples ? "sample" : "batch", format_duration(rank.loader->sample_ns),
        format_percent(rank.loader->cpu_fraction), format_percent(rank.loader->busy_fraction));
  }
  const auto ns = making_ns(rank, workers);
  if (!ns) return fmt::format("The DataLoader has num_workers={}.", workers);
  return fmt::format(
      "The DataLoader has num_workers=0, so training stands still while each batch is made{}.",
      samples > 0 ? fmt::format(", at {} a sample", format_duration(std::llround(*ns / samples)))
                  : "");
}

// Empty unless batches are so cheap that workers are the wrong remedy.
std::string advise_on_cheap_batches(const RankDigest& rank, std::int64_t workers) {
  const auto gross_ns = making_ns(rank, workers);
  if (!gross_ns) return "";
  const double ns = *gross_ns * (1 - core_wait_share(rank));
  const Facts& facts = rank.latest().facts;
  const std::int64_t batch_size = facts.number(fact::kLoaderBatchSize).value_or(1);
  const char* drop_workers = workers > 0 && ns < 4 * kHandOverNs ? "pass num_workers=0 and " : "";
  if (batch_size > 1 && ns < kInMemorySampleNs * samples_per_step(rank)) {
    if (facts.number(fact::kLoaderIterable) == 1) {
      return fmt::format(
          "At that cost, the time goes into yielding and stacking samples one by one: {}have the "
          "data set yield whole batches, with batch_size=None.",
          drop_workers);
    }
    return fmt::format(
        "At that cost the data is in memory, and the time goes into indexing and stacking samples "
        "one by one. Workers would not remove that: {}index whole batches, as with "
        "`DataLoader(data, batch_size=None, sampler=BatchSampler(RandomSampler(data), {}, "
        "False))`.",
        drop_workers, batch_size);
  }
  if (ns >= kHandOverNs) return "";
  return fmt::format(
      "Passing a batch from a worker costs as much as making it: {}use larger batches, or slice "
      "them from a tensor without a DataLoader.",
      drop_workers);
}

std::string advise_on_workers(const RankDigest& rank, std::int64_t workers, double cost,
                              std::int64_t cores) {
  const std::string seen = describe_loader(rank, workers);
  if (rank.loader && rank.loader->busy_fraction < 0.5) {
    return seen +
           " So more of them will not help. If some batches take far longer than others, raise "
           "prefetch_factor; otherwise it is handing batches over that is slow: make them a few "
           "large tensors, not many small objects.";
  }
  // One worker is needed for each stretch of other work that fits into the making.
  constexpr double kMostWorkers = 1e6;
  const double other_work = (1 - cost) * (1 - core_wait_share(rank));
  const double busy = making_in_steps(rank, workers) / std::max(other_work, 0.01);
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

}  // namespace

std::string advise_on_input(const RankDigest& rank, double cost, std::int64_t cores) {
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
  if (const std::string cheap = advise_on_cheap_batches(rank, *workers); !cheap.empty())
    return fmt::format("{} {}", describe_loader(rank, *workers), cheap);
  std::string advice = advise_on_workers(rank, *workers, cost, cores);
  if (*workers < 2 && facts.number(fact::kLoaderIterable) == 1) {
    advice +=
        " Each worker runs the whole IterableDataset, so split it among them by get_worker_info().";
  }
  if (!rank.steady.device_phases.empty() && facts.number(fact::kLoaderPinned) == 0) {
    advice += " With pin_memory=True, batches also reach the device sooner.";
  }
  return advice;
}

}  // namespace stepscope
