#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <vector>

#include "analysis/digest/trace/totals_by_name.hpp"
#include "analysis/digest/trace/trace_digest.hpp"
#include "analysis/digest/trace/trace_timeline.hpp"

namespace stepscope {

// Charges each gap in the devices' work to what the host was doing.
//
// For each device event in turn: open_gap(), then whatever the host did up to a little past the
// event's start, then close_gap(). Only what reaches beyond the gap is kept.
class IdleAttribution {
 public:
  IdleAttribution(const std::vector<PhaseInterval>& timeline, std::size_t step_count)
      : timeline_(timeline),
        gaps_(timeline),
        ops_(timeline),
        syncs_(timeline),
        step_idle_ns_(std::max<std::size_t>(step_count, 1)) {}

  // The gap is empty if `end` is not after `start`.
  void open_gap(Nanos start, Nanos end);
  // `launched_ns` is when the call returned that launched the work which ends the gap.
  void close_gap(std::optional<Nanos> launched_ns);

  void add_op(const model::LoggedSpan& op);  // by start
  void add_sync(Nanos start, Nanos end, std::uint32_t name);

  Nanos step_idle_ns(std::size_t step) const { return step_idle_ns_[step]; }
  void write_to(DeviceFeed& feed, const model::Names& names) const;

 private:
  struct HostSpan {
    Nanos start;
    Nanos end;
    std::uint32_t name;
  };

  void charge_op(const HostSpan& op);
  bool gap_is_short() const;
  void settle_finished();
  void charge(const PhaseInterval& interval, Nanos ns, Nanos& cause);
  void charge_late_host(const PhaseInterval& interval, Nanos ns);

  const std::vector<PhaseInterval>& timeline_;
  TimelineCursor gaps_, ops_, syncs_;
  Nanos gap_start_ = 0;
  Nanos gap_end_ = 0;

  std::deque<HostSpan> outermost_ops_;  // of all threads, cut so that they do not overlap
  Nanos ops_end_ = -model::kMaxTimeNs;
  std::deque<HostSpan> waits_;

  // Had the host not waited, it would be this far ahead, and so much idle time would not be.
  Nanos lost_lead_ns_ = 0;
  std::uint32_t lost_to_ = 0;

  IdleCauses causes_;
  Nanos lead_in_ns_ = 0;
  Nanos long_sync_ns_ = 0;
  PhaseSums phases_, gap_phases_;
  std::vector<Nanos> step_idle_ns_;
  TotalsByName<NamedTotal> op_totals_, gap_ops_;
  std::vector<std::pair<std::uint32_t, Nanos>> ops_in_gap_;  // the open one, if it is long
  TotalsByName<SyncTotal> sync_totals_;
};

}  // namespace stepscope
