#pragma once

#include <cstdint>
#include <optional>

#include "base/clock.hpp"
#include "import/chrome/trace_reader.hpp"

namespace stepscope {

// Ties the text of a trace event to the model. An export copies text that the model has no type
// for, such as flows and counters, and decides by the anchor which step that text belongs to.
struct Anchor {
  enum class Kind : std::uint8_t {
    kWholeTrace,  // metadata
    kStep,        // `id` is a StepMark::step
    kLaunch,      // `id` is the correlation of a RuntimeCall or a LaunchMark
    kRange,       // `id` is a Span::id
    kTime,        // It has only its time.
  };

  Kind kind;
  std::optional<std::int64_t> id = {};
  std::optional<Nanos> time_ns = {};
};

Anchor anchor_of(const TraceEvent& event);

}  // namespace stepscope
