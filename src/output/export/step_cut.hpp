#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "analysis/digest/trace/trace_digest.hpp"
#include "base/step_range.hpp"

namespace stepscope {

// Chooses the events of one trace file that belong to some of its steps: what the host began in
// them, and what that launched on the device, however late it ran.
class StepCut {
 public:
  // Reads the file once, and keeps 8 bytes for each launch. `rank` has the steps. Throws Error.
  StepCut(const WindowDigest& window, const TraceDigest& rank, StepRange range,
          const ReadOptions& options);

  bool keeps(const TraceEvent& event) const;

 private:
  // Ids that join the host's events to the device's.
  struct Links {
    std::vector<std::int64_t> inside, outside;

    void add(std::optional<std::int64_t> id, bool is_inside);
    void sort();
    // `otherwise` if the host's side is not in the trace.
    bool is_inside(std::optional<std::int64_t> id, bool otherwise) const;
  };

  bool begins_inside(const TraceEvent& event) const;

  StepRange range_;
  std::vector<std::pair<Nanos, Nanos>> times_;  // rising, apart, and on the file's clock
  Links launches_, annotations_;
};

}  // namespace stepscope
