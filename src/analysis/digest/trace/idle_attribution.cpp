#include "analysis/digest/trace/idle_attribution.hpp"

#include <algorithm>

namespace stepscope {
namespace {

// Work reaches an idle device this soon after its launch. That much is part of launching late.
constexpr Nanos kLaunchLatencyNs = 20'000;

}  // namespace

void IdleAttribution::open_gap(Nanos start, Nanos end) {
  gap_start_ = start;
  gap_end_ = end;
  ops_in_gap_.clear();
  settle_finished();
}

void IdleAttribution::close_gap(std::optional<Nanos> launched_ns) {
  if (gap_start_ >= gap_end_) return;
  if (!outermost_ops_.empty()) charge_op(outermost_ops_.front());

  const Nanos host_before_ns = causes_.host_ns + long_sync_ns_;
  Nanos late_until = gap_end_;
  if (launched_ns) {
    late_until = *launched_ns <= gap_start_ ? gap_start_
                                            : std::min(*launched_ns + kLaunchLatencyNs, gap_end_);
  }
  gaps_.each_overlap(gap_start_, late_until, [&](const PhaseInterval& interval, Nanos ns) {
    if (interval.phase == kData) {
      charge(interval, ns, causes_.data_ns);
      lost_lead_ns_ -= std::min(lost_lead_ns_, ns);
    } else if (launched_ns) {
      charge_late_host(interval, ns);
    } else {
      charge(interval, ns, causes_.unknown_ns);
    }
  });
  gaps_.each_overlap(late_until, gap_end_, [&](const PhaseInterval& interval, Nanos ns) {
    charge(interval, ns, causes_.queued_ns);
    if (gap_start_ == -model::kMaxTimeNs) lead_in_ns_ += ns;
  });
  const Nanos host_ns = causes_.host_ns + long_sync_ns_ - host_before_ns;
  for (const auto& [name, ns] : ops_in_gap_) {
    if (host_ns > 0) gap_ops_.count(name, std::min(ns, host_ns));
  }
}

void IdleAttribution::add_op(const model::LoggedSpan& op) {
  if (op.end <= ops_end_) return;
  outermost_ops_.push_back({std::max(op.start, ops_end_), op.end, op.name});
  ops_end_ = op.end;
  settle_finished();
}

void IdleAttribution::add_sync(Nanos start, Nanos end, std::uint32_t name) {
  if (syncs_.at(start) == nullptr) return;
  sync_totals_.count(name, end - start);
  // A wait that a copy's times reveal comes late, and ends before those that are known already.
  waits_.insert(std::ranges::upper_bound(waits_, end, {}, &HostSpan::end), {start, end, name});
  settle_finished();
}

void IdleAttribution::settle_finished() {
  for (; !outermost_ops_.empty() && outermost_ops_.front().end <= gap_end_;
       outermost_ops_.pop_front()) {
    charge_op(outermost_ops_.front());
  }
  for (; !waits_.empty() && waits_.front().end <= gap_end_; waits_.pop_front()) {
    const HostSpan& wait = waits_.front();
    // A call that goes on long after the device has finished is doing work of its own, as the
    // cudaFree that loads a library does.
    const Nanos waited_ns = std::min(wait.end, gap_start_ + kLaunchGapNs) - wait.start;
    if (waited_ns <= lost_lead_ns_) continue;
    lost_lead_ns_ = waited_ns;
    lost_to_ = wait.name;
  }
}

void IdleAttribution::charge_op(const HostSpan& op) {
  Nanos idle_ns = 0;
  Nanos beside_data_ns = 0;
  ops_.each_overlap(std::max(op.start, gap_start_), std::min(op.end, gap_end_),
                    [&](const PhaseInterval& interval, Nanos ns) {
                      idle_ns += ns;
                      if (interval.phase != kData) beside_data_ns += ns;
                    });
  if (idle_ns > 0) op_totals_.count(op.name, idle_ns);
  if (beside_data_ns == 0 || gap_is_short()) return;
  const auto known =
      std::ranges::find(ops_in_gap_, op.name, &std::pair<std::uint32_t, Nanos>::first);
  (known != ops_in_gap_.end() ? *known : ops_in_gap_.emplace_back(op.name, 0)).second +=
      beside_data_ns;
}

// The first gap and the last are open-ended.
bool IdleAttribution::gap_is_short() const {
  return std::min(gap_end_, timeline_.back().end) - std::max(gap_start_, timeline_.front().start) <
         kLaunchGapNs;
}

void IdleAttribution::charge(const PhaseInterval& interval, Nanos ns, Nanos& cause) {
  cause += ns;
  phases_.add(interval.phase, ns);
  step_idle_ns_[interval.step] += ns;
}

void IdleAttribution::charge_late_host(const PhaseInterval& interval, Nanos ns) {
  const Nanos stalled_ns = std::min(lost_lead_ns_, ns);
  if (stalled_ns > 0) {
    lost_lead_ns_ -= stalled_ns;
    sync_totals_[lost_to_].idle_ns += stalled_ns;
    charge(interval, stalled_ns, causes_.sync_ns);
  }
  const bool is_short = gap_is_short();
  if (!is_short) {
    gap_phases_.add(interval.phase, ns);
    long_sync_ns_ += stalled_ns;
  }
  charge(interval, ns - stalled_ns, is_short ? causes_.launch_ns : causes_.host_ns);
}

void IdleAttribution::write_to(DeviceFeed& feed, const model::Names& names) const {
  feed.causes = causes_;
  feed.idle_phases = phases_.named();
  feed.idle_ns = feed.idle_phases.sum();
  feed.idle_ops = op_totals_.ranked(names);
  feed.lead_in_ns = lead_in_ns_;
  feed.long_sync_ns = long_sync_ns_;
  feed.gap_phases = gap_phases_.named();
  feed.gap_ops = gap_ops_.ranked(names);
  feed.syncs = sync_totals_.ranked(names);
}

}  // namespace stepscope
