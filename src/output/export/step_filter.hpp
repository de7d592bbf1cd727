#pragma once

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "analysis/digest/trace/trace_digest.hpp"
#include "base/step_range.hpp"
#include "import/chrome/anchor.hpp"
#include "model/event_sink.hpp"

namespace stepscope {

// Chooses the events of one trace file that belong to some of its steps: what the host began in
// those steps, and what that launched on the device, however late it ran.
class StepFilter final : private model::EventSink {
 public:
  // Reads the file once, and keeps 8 bytes for each launch. `rank` has the steps. Throws Error.
  StepFilter(const WindowDigest& window, const TraceDigest& rank, StepRange range,
             const ReadOptions& options);

  bool keeps(const Anchor& anchor) const;

 private:
  // The ids that join the host's events to the device's, by whether the host's is in the steps.
  struct Ids {
    std::vector<std::int64_t> inside, outside;

    void add(std::optional<std::int64_t> id, bool is_inside);
    void sort();
    // Returns `otherwise` if the trace lacks the host's event.
    bool is_inside(std::optional<std::int64_t> id, bool otherwise) const;
  };

  void on_span(const model::Span& span) override;
  void on_runtime_call(const model::RuntimeCall& call) override;
  void on_launch(const model::LaunchMark& launch) override;

  bool is_in_steps(Nanos time) const;

  StepRange range_;
  std::vector<std::pair<Nanos, Nanos>> times_;  // sorted, disjoint, and on the file's clock
  Ids launches_, ranges_;
};

}  // namespace stepscope
