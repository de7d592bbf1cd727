#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "analysis/digest/trace/trace_digest.hpp"
#include "model/event_sink.hpp"
#include "model/source_info.hpp"
#include "model/span_log.hpp"

namespace stepscope {

// Keeps what a digest needs of a source's events. They arrive in no order, so the figures are
// worked out from these logs when the source has ended.
class EventStore final : public model::EventSink {
 public:
  static constexpr std::uint64_t kNoCorrelation = std::numeric_limits<std::uint64_t>::max();

  // A runtime call that takes this long may be a cost of starting.
  static constexpr Nanos kSlowCallNs = 1'000'000;

  // The bits of a runtime call's `detail`. The commonest call, a plain launch, has none.
  enum CallBit : std::uint8_t { kBlocks = 1, kLaunchesNothing = 2, kLaunchesIfCorrelated = 4 };

  // A model::Collective that owns its text.
  struct Collective {
    std::string library, operation, group;
    model::Coupling coupling;
    bool is_guessed;
  };

  void on_step(const model::StepMark& mark) override;
  void on_span(const model::Span& span) override;
  void on_python_call(const model::PythonCall& /*call*/) override { has_stacks = true; }
  void on_runtime_call(const model::RuntimeCall& call) override;
  void on_launch(const model::LaunchMark& launch) override;
  void on_device_work(const model::DeviceWork& work) override;
  void on_host_collective(const model::HostCollective& call) override;
  void on_allocation(const model::Allocation& allocation) override;

  // Call it after the last event.
  void seal(model::SourceInfo source_info);

  bool marks_steps(model::Track track) const {
    return track < step_tracks_.size() && step_tracks_[track];
  }

  model::SourceInfo source;

  model::SpanLog ops;
  model::SpanLog calls;             // the runtime calls that launch or block
  model::SpanLog other_calls;       // the slow ones among the rest
  model::SpanLog marks;             // the spans that mark a phase
  model::SpanLog host_collectives;  // `detail` is an index into `collectives`
  model::SpanLog device;            // Read it through a DeviceCursor.
  std::vector<Collective> collectives;

  std::vector<TraceStep> steps;
  std::map<model::Name, MemoryPeak> memory;  // by device
  std::optional<Nanos> first_ns, last_ns;
  std::string host_pid;
  bool has_stacks = false;
  std::int64_t launch_count = 0;
  std::int64_t device_event_count = 0;
  std::int64_t events_at_zero = 0;  // A profiler writes 0 for a time that it missed.

 private:
  void add_step_track(model::Track track);
  void extend_extent(Nanos start, Nanos end);
  std::uint64_t index_of(const model::Collective& collective);

  std::vector<bool> step_tracks_;
  std::map<std::string, std::uint64_t> collective_indexes_;
};

// Reads a store's device work by start.
class DeviceCursor : public model::SpanLog::Cursor {
 public:
  // A span's `detail` has the kind of work in these low bits, and its bytes or collective above.
  static constexpr unsigned kKindBits = 2;

  explicit DeviceCursor(const EventStore& events) : Cursor(events.device) {}

  model::DeviceWork::Kind work() const {
    return static_cast<model::DeviceWork::Kind>(span().detail % (1U << kKindBits));
  }
  std::uint32_t device() const { return span().track; }
  std::uint64_t bytes() const { return span().detail >> kKindBits; }       // of a copy
  std::uint64_t collective() const { return span().detail >> kKindBits; }  // of communication
};

}  // namespace stepscope
