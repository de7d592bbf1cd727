// The names that every recording knows without being told. Their ids are part of the format.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace stepscope {

// A phase's, metric's or unit of work's name, interned for one attempt.
using NameId = std::uint16_t;

enum BuiltinName : NameId {
  kOther,
  kData,
  kForward,
  kBackward,
  kOptimizer,
  kCommunication,
  kReplay,
  kEval,
  kCheckpoint,
  kCompile,
  kGc,
  kPaused,  // Time that belongs to no step.
  kSamples,
};

inline constexpr std::array<std::string_view, kSamples + 1> kBuiltinNames = {
    "other", "data",       "forward", "backward", "optimizer", "communication", "replay",
    "eval",  "checkpoint", "compile", "gc",       "(paused)",  "samples"};

inline constexpr std::size_t kMaxNames = 16384;

}  // namespace stepscope
