#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>

#include "capture/windows/timeline.hpp"
#include "format/records.hpp"
#include "import/chrome/trace_writer.hpp"

namespace stepscope {

// What becomes of all that was recorded after a window's last whole step.
enum class Tail {
  kKeep,
  kKeepIfBusy,  // A step that failed is worth seeing, unless it had not called any operator.
  kCut,         // Time after the last step is no step.
};

// What an engine has recorded. It does not change, and any thread may read it. Reading may have to
// wait for a disk, and throws Error.
class Capture {
 public:
  struct Header {
    Nanos base_ns;
    TraceWriter::Header members;
  };
  struct Written {
    std::uint64_t device_events = 0;
  };

  virtual ~Capture() = default;
  virtual std::uint64_t dropped_events() const { return 0; }
  virtual void on_saved() const {}  // in the run
  virtual Header header() const = 0;
  virtual Written write_events(TraceWriter& trace) const = 0;
  virtual model::SourceInfo read(model::EventSink& sink) const = 0;

  Timeline timeline() const {
    return Timeline::from([this](model::EventSink& sink) { return read(sink); });
  }
};

// Records one window. The calls come on the training thread, in the order prepare, start, marks,
// stop. Destroying it at any point abandons the recording. Failures throw Error.
class Engine {
 public:
  struct Traits {
    format::EngineKind kind = format::EngineKind::kNative;
    bool records_device = false;
    bool fills_tensorboard_dir = false;  // by itself, in its vendor's layout
  };

  virtual ~Engine() = default;
  virtual Traits traits() const = 0;
  virtual void prepare() {}
  virtual void start() = 0;
  virtual void begin_step(std::int64_t step) = 0;
  virtual void end_step() = 0;
  virtual void set_paused(bool paused) = 0;

  // With a step still open, that is the tail.
  virtual std::shared_ptr<const Capture> stop(Tail tail) = 0;
};

class EngineSource {
 public:
  virtual ~EngineSource() = default;

  // Does what is slow and needed once, before training.
  virtual void get_ready() {}

  // An engine for the next window. Throws Error if there can be none now.
  virtual std::unique_ptr<Engine> make() = 0;
};

// The time from which Kineto counts, and so do we: windows of all engines then fit in one file.
inline Nanos kineto_base_ns() {
  constexpr Nanos kQuarterYear = 7'889'238 * kSecond;
  static const Nanos base = wall_ns() / kQuarterYear * kQuarterYear;
  return base;
}

}  // namespace stepscope
