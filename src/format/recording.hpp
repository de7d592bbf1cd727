// One attempt of one rank, as read from its files.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/files.hpp"
#include "base/warning.hpp"
#include "format/records.hpp"

namespace stepscope {

// By urgency. A trace does not say how its job ended, so its state is unknown.
enum class State { kUnknown, kFinished, kRunning, kHung, kUnreachable, kKilled, kFailed };

inline bool is_living(State state) { return state == State::kRunning || state == State::kHung; }

inline std::string_view to_string(State state) {
  constexpr std::array kNames = {"unknown",     "finished", "running", "hung",
                                 "unreachable", "killed",   "failed"};
  return kNames.at(static_cast<std::size_t>(state));
}

// Where and how an attempt ended that did not finish.
struct Failure {
  std::string kind;  // the exception's type, or "killed" or "unreachable"
  std::optional<std::int64_t> step;
  std::optional<std::string> phase;
  std::optional<std::string> message;
  std::optional<std::string> signal = {};  // "SIGSEGV", if its launcher saw it
};

// What a process stored of itself while its training thread stood still.
struct Stall {
  struct Group {
    std::string name;
    std::int64_t collectives;  // that this rank has entered
  };

  Nanos idle_ns = 0;  // by then
  bool waiting = false;
  std::vector<std::string> stacks;  // lines; the training thread comes first
  std::vector<Group> groups;
};

// What an attempt is doing, or was doing when it ended. Times are on its host's monotonic clock.
struct Vitals {
  std::int64_t step = 0;
  std::optional<std::string> phase;
  bool waiting = false;      // for other ranks
  bool wait_failed = false;  // It was told that another rank is gone or late.
  Nanos heartbeat_wall_ns = 0;
  Nanos heartbeat_age_ns = 0;
  std::optional<format::Pulse> pulse;  // Early recordings have none.
  std::optional<Nanos> idle_ns;        // since it last moved, until now or until its end
  std::optional<Stall> stall;          // the one that it is in, or that it ended in
};

// What was kept of a slow step.
struct Evidence {
  struct Stack {
    std::string phase;
    std::vector<std::string> frames;  // the innermost last
  };

  std::optional<format::Usage> usage;
  std::vector<format::Span> spans;  // of the step and its neighbours
  std::vector<Stack> stacks;        // in the order in which they were taken
};

// What an attempt ran on and with. Of two values for one key, the later holds.
class Facts : public std::map<std::string, std::string, std::less<>> {
 public:
  std::optional<std::string> text(std::string_view key) const;
  std::optional<std::int64_t> number(std::string_view key) const;

  // What turns the attempt's monotonic times into Unix time; 0 if that is not known.
  Nanos wall_offset() const { return number(format::fact::kWallOffset).value_or(0); }
};

// A number that belongs to a step.
struct Figure {
  enum class Kind : std::uint8_t { kDevicePhase, kWork, kMetric, kWait, kDeviceWait, kBatchSize };
  static constexpr std::size_t kKinds = 6;

  // The others only serve the analysis.
  bool is_listed() const { return kind <= Kind::kMetric; }

  std::uint32_t step_index;
  Kind kind;
  NameId name;
  double number;
};

// What a step is judged by. The host runs ahead of an accelerator and catches up at each
// synchronisation, so where the device's times exist, the host's mislead.
enum class Clock : std::uint8_t {
  kHost,
  kDevice,
  kPending,  // The host has queued the step, and the device had not been seen to finish it.
};

inline std::string_view to_string(Clock clock) {
  return clock == Clock::kDevice ? "device" : "host";
}

struct Step {
  std::int64_t step;
  Nanos start_ns;
  Nanos duration_ns;          // on the host
  std::uint32_t first_phase;  // in Recording::phase_times
  std::uint32_t first_figure;
  std::uint16_t phase_count;
  std::uint16_t figure_count;
  std::uint8_t flags;
  Clock clock = Clock::kHost;
};

struct Recording {
  std::span<const format::PhaseTime> phases_of(const Step& step) const {
    return std::span(phase_times).subspan(step.first_phase, step.phase_count);
  }
  std::span<const Figure> figures_of(const Step& step) const {
    return std::span(figures).subspan(step.first_figure, step.figure_count);
  }

  // Calls visit(name, ns) for each of a step's phases, on the step's clock.
  template <typename Visit>
  void for_each_timed_phase(const Step& step, Visit&& visit) const {
    if (step.clock != Clock::kDevice) {
      for (const format::PhaseTime time : phases_of(step)) visit(time.name(), time.ns());
      return;
    }
    for (const Figure& figure : figures_of(step)) {
      if (figure.kind == Figure::Kind::kDevicePhase)
        visit(figure.name, static_cast<Nanos>(figure.number));
    }
  }

  // Their sum.
  Nanos time_of(const Step& step) const {
    return step.clock == Clock::kDevice ? device_time_of(step) : step.duration_ns;
  }

  // "train", "validate", "test" or "predict"
  std::string stage() const {
    const auto said = facts.text(format::fact::kStage);
    return said == "validate" || said == "test" || said == "predict" ? *said : "train";
  }

  int attempt = 0;
  fs::path dir;
  State state = State::kKilled;
  bool replaced = false;  // by the script's own Run
  std::optional<Failure> failure;
  std::optional<Vitals> vitals;
  std::uint64_t lost_records = 0;
  Facts facts;
  std::vector<Warning> warnings;

  std::vector<std::string> names;  // Holds every NameId that the members below use.
  std::vector<Step> steps;
  std::vector<format::PhaseTime> phase_times;
  std::vector<Figure> figures;
  std::vector<format::Span> spans;             // the most recent, and those kept; only if asked for
  std::map<std::uint32_t, Evidence> evidence;  // by the step's index
  std::vector<format::Fetch> fetches;
  std::vector<format::WindowRecord> windows;
  std::vector<format::MemorySample> memory;

 private:
  Nanos device_time_of(const Step& step) const;
};

}  // namespace stepscope
