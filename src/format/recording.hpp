// One attempt of one rank, as read from its files.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/files.hpp"
#include "format/records.hpp"

namespace stepscope {

enum class State { kFinished, kRunning, kUnreachable, kKilled, kFailed };  // by rising urgency

inline std::string_view to_string(State state) {
  constexpr std::array kNames = {"finished", "running", "unreachable", "killed", "failed"};
  return kNames.at(static_cast<std::size_t>(state));
}

// Where and how an attempt ended that did not finish.
struct Failure {
  std::string kind;  // the exception's type, or "killed" or "unreachable"
  std::optional<std::int64_t> step;
  std::optional<std::string> phase;
  std::optional<std::string> message;
};

// What an attempt ran on and with. Of two values for one key, the later holds.
class Facts : public std::map<std::string, std::string, std::less<>> {
 public:
  std::optional<std::string> text(std::string_view key) const;
  std::optional<std::int64_t> number(std::string_view key) const;
};

// A number that belongs to a step.
struct Figure {
  enum class Kind : std::uint8_t { kDevicePhase, kWork, kMetric };

  std::uint32_t step_index;
  Kind kind;
  NameId name;
  double number;
};

struct Step {
  std::int64_t step;
  Nanos start_ns;
  Nanos duration_ns;
  std::uint32_t first_phase;  // in Recording::phase_times
  std::uint32_t first_figure;
  std::uint16_t phase_count;
  std::uint16_t figure_count;
  std::uint8_t flags;
};

struct Recording {
  std::span<const format::PhaseTime> phases_of(const Step& step) const {
    return std::span(phase_times).subspan(step.first_phase, step.phase_count);
  }
  std::span<const Figure> figures_of(const Step& step) const {
    return std::span(figures).subspan(step.first_figure, step.figure_count);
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
  std::uint64_t lost_records = 0;
  Facts facts;
  std::vector<std::string> warnings;

  std::vector<std::string> names;  // Holds every NameId that the members below use.
  std::vector<Step> steps;
  std::vector<format::PhaseTime> phase_times;
  std::vector<Figure> figures;
  std::vector<format::Span> spans;  // the most recent; only if asked for
  std::vector<format::WindowRecord> windows;
  std::vector<format::MemorySample> memory;
};

}  // namespace stepscope
