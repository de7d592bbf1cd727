// What one rank's recordings come down to. Reports are made from digests alone.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "analysis/digest/loader_digest.hpp"
#include "analysis/digest/memory_digest.hpp"
#include "analysis/digest/restart_loss.hpp"
#include "analysis/digest/step_history.hpp"
#include "format/recording.hpp"

namespace stepscope {

// Sums by name, in the order in which the names first came.
template <typename Number>
class Totals : public std::vector<std::pair<std::string, Number>> {
 public:
  void add(std::string_view name, Number amount) {
    for (auto& [known, total] : *this) {
      if (known != name) continue;
      total += amount;
      return;
    }
    this->emplace_back(name, amount);
  }

  Number of(std::string_view name) const {
    for (const auto& [known, total] : *this) {
      if (known == name) return total;
    }
    return 0;
  }

  Number sum() const {
    Number all = 0;
    for (const auto& entry : *this) all += entry.second;
    return all;
  }

  // A name's part of the sum, from 0 to 1.
  double share(std::string_view name) const {
    const Number all = sum();
    return all > 0 ? static_cast<double>(of(name)) / static_cast<double>(all) : 0;
  }
};

struct StepTime {
  Nanos median_ns;
  Nanos mean_ns;
  Nanos p99_ns;
  Nanos max_ns;
};

// Steps by their own clocks, without the pending ones. Speed and costs are told from these.
struct TimedSteps {
  Clock clock = Clock::kHost;  // of most
  std::int64_t count = 0;
  Nanos ns = 0;
  Totals<Nanos> phases;
  Totals<double> work;

  Nanos per_step(Nanos total_ns) const { return total_ns / std::max<std::int64_t>(count, 1); }
};

// Some of a rank's steps.
struct Summary {
  std::int64_t step_count = 0;
  std::int64_t profiled_count = 0;
  Nanos duration_ns = 0;        // on the host
  Totals<Nanos> phases;         // on the host
  Totals<Nanos> device_phases;  // of the steps that have them
  TimedSteps timed;
  std::optional<StepTime> step_time;  // of the timed steps

  bool by_device() const { return timed.clock == Clock::kDevice; }

  // Timed steps in which a loader was started, and their wait for data.
  std::int64_t epoch_starts = 0;
  Nanos epoch_start_data_ns = 0;

  // Per second: "steps", then each kind of work.
  Totals<double> rates() const;
};

struct AttemptDigest {
  int attempt;
  State state;
  std::optional<Failure> failure;
  std::optional<std::int64_t> first_step;
  std::optional<std::int64_t> last_step;
  std::optional<Nanos>
      startup_ns;  // from the process's start, or its attempt before, to the first step
  Facts facts;
  std::optional<OutOfMemory> out_of_memory = {};
  fs::path dir = {};
  std::optional<Vitals> vitals = {};
  StepHistory history = {};  // empty for traces
  std::optional<RestartLoss> loss = {};
  bool at_work = false;  // It would be hung by the time since it moved, but its stack changes.
  int training = 0;
  Summary all = {};
  Summary steady = {};
};

// A run's window, or a trace file, which does not say all of this.
struct WindowDigest {
  int attempt = 0;
  std::string stage = "train";
  std::optional<std::int64_t> first_step;
  std::optional<std::int64_t> last_step;
  bool complete = false;
  std::optional<std::string> engine;
  std::optional<Nanos> pause_ns;
  std::optional<std::uint64_t> dropped_events;
  fs::path trace = {};                // empty while there is none
  std::optional<Nanos> base_ns = {};  // of the trace's times; empty unless it could be read
};

struct TraceDigest;

// One rank's part in one training.
struct RankDigest {
  int rank = 0;
  std::string source;
  // Every step was recorded, also outside any profiler. Without that, the summaries hold the steps
  // of the traces, or their whole time if they have no step marks.
  bool has_step_log = true;
  std::uint64_t dropped_events = 0;
  std::vector<AttemptDigest> attempts;  // never empty
  std::vector<Warning> warnings;
  Summary all;
  Summary warmup;  // each attempt's first steps
  Summary steady;  // the others; without those in windows or of another stage, if any are left
  Summary recent;  // the last attempt's last hundred after its warm-up
  std::optional<Summary> recorded;  // in the last of several trainings: the steps of them all
  std::vector<WindowDigest> windows;
  std::shared_ptr<TraceDigest> traces;  // of all windows; null without any
  std::vector<MemoryDigest> memory;
  std::optional<LoaderDigest> loader;  // of the last attempt that had workers

  const AttemptDigest& latest() const { return attempts.back(); }
};

// The steady state, or the warm-up while that is all there is.
inline const Summary& shown_summary(const RankDigest& rank) {
  return rank.steady.step_count > 0 ? rank.steady : rank.all;
}

// Without step marks, a trace's whole time.
inline Nanos median_step(const RankDigest& rank) {
  const Summary& summary = shown_summary(rank);
  return summary.step_time ? summary.step_time->median_ns : summary.timed.ns;
}

// Adds an attempt's windows, without their traces.
void add_windows(RankDigest& rank, const Recording& recording);

void add_window_trace(RankDigest& rank, WindowDigest& window, TraceDigest trace);

// How an attempt's steps divide. Both parts are empty if it only validates, beside one that trains.
struct StepParts {
  std::span<const Step> warmup;
  std::span<const Step> later;
  std::uint8_t unsteady_flags = 0;  // A later step is steady unless it has one of these.
};
StepParts part_steps(const Recording& recording, std::span<const Recording> attempts);

// `recordings` must not be empty. `earlier` are the rank's attempts in the trainings before.
RankDigest digest_rank(int rank, std::string source, std::span<const Recording> recordings,
                       std::span<const Recording> earlier = {});

Summary summarise_all(std::span<const Recording> recordings);

}  // namespace stepscope
