#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string_view>
#include <utility>

#include "base/clock.hpp"

namespace stepscope {

// A name and its number. The name is valid for as long as the sink lives.
using Scalar = std::pair<std::string_view, double>;

struct SinkRecord {
  enum class Kind {
    kStep,
    kDisplay,  // metrics that were shown to the user, such as validation results
    kRestart,  // Whatever was written for `step` and later steps is superseded.
  };

  Kind kind;
  std::int64_t step;
  Nanos wall_ns;
  std::span<const Scalar> metrics = {};
  Nanos duration_ns = 0;                   // of a step
  std::span<const Scalar> phases_ns = {};  // of a step
};

// A destination for steps and metrics. A SinkQueue calls it from a background thread, so it may
// block. What it throws becomes one warning, and never reaches training.
class Sink {
 public:
  virtual ~Sink() = default;

  // The record's spans are valid only during the call.
  virtual void write(const SinkRecord& record) = 0;

  // Follows each batch of records. If it throws, it is called again before the next batch.
  virtual void flush() = 0;
};

// Makes one rank's sink. It runs on the training thread, so it must not touch the disk.
using OpenSink = std::unique_ptr<Sink> (*)(const std::filesystem::path& dir);

template <typename Type>
std::unique_ptr<Sink> open_sink(const std::filesystem::path& dir) {
  return std::make_unique<Type>(dir);
}

}  // namespace stepscope
