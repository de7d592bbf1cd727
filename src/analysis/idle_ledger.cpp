#include "analysis/idle_ledger.hpp"

#include <algorithm>

namespace stepscope {
namespace {

// Work reaches an idle device this soon after its launch. That much is part of launching late.
constexpr Nanos kLaunchLatencyNs = 20'000;

}  // namespace

void IdleLedger::open_gap(Nanos start, Nanos end) {
  gap_start_ = start;
  gap_end_ = end;
  settle_finished();
}

void IdleLedger::close_gap(std::optional<Nanos> launched_ns) {
  if (gap_start_ >= gap_end_) return;
  if (!outermost_ops_.empty()) charge_op(outermost_ops_.front());

  Nanos late_until = gap_end_;
  if (launched_ns) {
    late_until = *launched_ns <= gap_start_ ? gap_start_
                                            : std::min(*launched_ns + kLaunchLatencyNs, gap_end_);
  }
  gaps_.each_overlap(gap_start_, late_until, [&](const Stretch& stretch, Nanos ns) {
    if (stretch.phase == kData) {
      charge(stretch, ns, causes_.data_ns);
      lost_lead_ns_ -= std::min(lost_lead_ns_, ns);
    } else if (launched_ns) {
      charge_late_host(stretch, ns);
    } else {
      charge(stretch, ns, causes_.unknown_ns);
    }
  });
  gaps_.each_overlap(late_until, gap_end_, [&](const Stretch& stretch, Nanos ns) {
    charge(stretch, ns, causes_.queued_ns);
  });
}

void IdleLedger::add_op(const TraceSpan& op) {
  if (op.end <= ops_end_) return;
  outermost_ops_.push_back({std::max(op.start, ops_end_), op.end, op.name});
  ops_end_ = op.end;
  settle_finished();
}

void IdleLedger::add_sync(Nanos start, Nanos end, std::uint32_t name) {
  if (syncs_.at(start) == nullptr) return;
  sync_totals_.count(name, end - start);
  // A wait that a copy's times reveal comes late, and ends before those that are known already.
  waits_.insert(std::ranges::upper_bound(waits_, end, {}, &HostSpan::end), {start, end, name});
  settle_finished();
}

void IdleLedger::settle_finished() {
  for (; !outermost_ops_.empty() && outermost_ops_.front().end <= gap_end_;
       outermost_ops_.pop_front()) {
    charge_op(outermost_ops_.front());
  }
  for (; !waits_.empty() && waits_.front().end <= gap_end_; waits_.pop_front()) {
    const HostSpan& wait = waits_.front();
    if (wait.end - wait.start <= lost_lead_ns_) continue;
    lost_lead_ns_ = wait.end - wait.start;
    lost_to_ = wait.name;
  }
}

void IdleLedger::charge_op(const HostSpan& op) {
  Nanos idle_ns = 0;
  ops_.each_overlap(std::max(op.start, gap_start_), std::min(op.end, gap_end_),
                    [&](const Stretch& /*stretch*/, Nanos ns) { idle_ns += ns; });
  if (idle_ns > 0) op_totals_.count(op.name, idle_ns);
}

void IdleLedger::charge(const Stretch& stretch, Nanos ns, Nanos& cause) {
  cause += ns;
  phases_.add(stretch.phase, ns);
  step_idle_ns_[stretch.step] += ns;
}

void IdleLedger::charge_late_host(const Stretch& stretch, Nanos ns) {
  const Nanos stalled_ns = std::min(lost_lead_ns_, ns);
  if (stalled_ns > 0) {
    lost_lead_ns_ -= stalled_ns;
    sync_totals_[lost_to_].idle_ns += stalled_ns;
    charge(stretch, stalled_ns, causes_.sync_ns);
  }
  // The first gap and the last are open-ended.
  const Nanos gap_ns =
      std::min(gap_end_, timeline_.back().end) - std::max(gap_start_, timeline_.front().start);
  const bool is_short = gap_ns < kLaunchGapNs;
  charge(stretch, ns - stalled_ns, is_short ? causes_.launch_ns : causes_.host_ns);
}

void IdleLedger::write_to(DeviceFeed& feed, const TextIds& names) const {
  feed.causes = causes_;
  feed.idle_phases = phases_.named();
  feed.idle_ns = feed.idle_phases.sum();
  feed.idle_ops = op_totals_.ranked(names);
  feed.syncs = sync_totals_.ranked(names);
}

}  // namespace stepscope
