#include "analysis/digest/trace/device_feed.hpp"

#include <algorithm>

#include "analysis/digest/trace/idle_ledger.hpp"
#include "analysis/digest/trace/recent_launches.hpp"
#include "analysis/digest/trace/trace_startup.hpp"

namespace stepscope {
namespace {

// The host is replayed this far ahead: the two clocks differ, so a kernel may seem to precede its
// launch.
constexpr Nanos kClockSlackNs = 10'000'000;

// The operators that one thread is in.
class OpStack {
 public:
  void enter(const TraceSpan& op, const NameTraits& name) {
    leave_before(op.end);
    if (name.is_bookkeeping) return;
    const bool inside_aten = !open_.empty() && open_.back().blames_aten;
    open_.push_back({op.end, op.name, inside_aten ? open_.back().blamed : op.name,
                     inside_aten || name.is_aten});
  }

  void leave_before(Nanos end) {
    while (!open_.empty() && open_.back().end < end) open_.pop_back();
  }

  std::optional<std::uint32_t> innermost() const {
    return open_.empty() ? std::nullopt : std::optional(open_.back().name);
  }

  // The user wrote aten::item, and not the aten::_local_scalar_dense inside it.
  std::uint32_t blamed_for(std::uint32_t call) const {
    return open_.empty() ? call : open_.back().blamed;
  }

  bool has_launched = false;
  Nanos blocked_until = -kTraceHorizonNs;  // A driver's wait may lie inside the runtime's.

 private:
  struct OpenOp {
    Nanos end;
    std::uint32_t name;
    std::uint32_t blamed;
    bool blames_aten;
  };

  std::vector<OpenOp> open_;
};

class FeedReplay {
 public:
  FeedReplay(const TraceSpans& spans, const std::vector<Stretch>& timeline,
             CollectiveList* collectives)
      : spans_(spans),
        collectives_(collectives),
        ops_(spans.ops),
        calls_(spans.calls),
        host_time_(timeline),
        device_time_(timeline),
        ledger_(timeline, spans.steps.size()),
        threads_(spans.threads.size()),
        step_phases_(std::max<std::size_t>(spans.steps.size(), 1)),
        scalar_reads_block_(lacks_ascend_runtime(spans)) {}

  void run(DeviceCursor& device) {
    Nanos busy_until = -kTraceHorizonNs;
    for (; !device.done(); device.advance()) {
      const TraceSpan& span = device.span();
      ledger_.open_gap(busy_until, span.start);
      replay_host_until(span.start + kClockSlackNs);
      Launch* launch = launches_.find(span.link);
      ledger_.close_gap(launch != nullptr ? launch->end : unrecorded_launch(span, device.work()));
      busy_until = std::max(busy_until, span.end);

      if (launch != nullptr) credit(*launch, span, device.work());
      if (device.work() != DeviceWork::kCommunication || collectives_ == nullptr) continue;
      if (launch != nullptr) {
        collectives_->add(span, device.bytes_or_label(), launch->stretch, launch->op);
      } else {
        collectives_->add(span, device.bytes_or_label(), device_time_.at(span.start));
      }
    }
    // After the last device event, the host is late for good.
    ledger_.open_gap(busy_until, kTraceHorizonNs);
    replay_host_until(kTraceHorizonNs);
    ledger_.close_gap(kTraceHorizonNs);
  }

  DeviceFeed feed(Nanos judged_ns) const {
    DeviceFeed feed = feed_;
    ledger_.write_to(feed, spans_.names);
    feed.judged_ns = judged_ns;
    feed.steps = std::ssize(spans_.steps);
    return feed;
  }

  void write_to(TraceDigest& digest) const {
    digest.feed = feed(digest.judged_ns);
    digest.kernels_by_op = kernels_by_op_.ranked(spans_.names);
    PhaseSums all;
    for (const PhaseSums& step : step_phases_) all.add(step);
    digest.device_phases = all.named();
    for (std::size_t step = 0; step < digest.steps.size(); ++step) {
      digest.steps[step].device_phases = step_phases_[step].named();
      digest.steps[step].device_idle_ns = ledger_.step_idle_ns(step);
    }
  }

 private:
  // At its lowest level torch_npu records no runtime calls, so an operator must stand for the wait.
  static bool lacks_ascend_runtime(const TraceSpans& spans) {
    return std::ranges::count(spans.processes, TraceSpans::Process::kAscendHardware) > 0 &&
           std::ranges::none_of(spans.traits, &NameTraits::blocks);
  }

  // MTIA records no call for a copy. On an idle device it starts when the host asks for it.
  std::optional<Nanos> unrecorded_launch(const TraceSpan& span, DeviceWork work) const {
    const bool is_plain_copy = work == DeviceWork::kMemory && span.link == TraceSpans::kNoLink;
    return is_plain_copy && !spans_.host_pid.empty() ? std::optional(span.start) : std::nullopt;
  }

  void replay_host_until(Nanos time) {
    for (; !calls_.done() && calls_.span().start <= time; calls_.advance()) {
      replay_ops_until(calls_.span().start);
      replay_call(calls_.span());
    }
    replay_ops_until(time);
  }

  void replay_ops_until(Nanos time) {
    for (; !ops_.done() && ops_.span().start <= time; ops_.advance()) {
      const TraceSpan& op = ops_.span();
      const NameTraits& name = spans_.traits[op.name];
      OpStack& thread = thread_of(op);
      thread.enter(op, name);
      ledger_.add_op(op);
      if (scalar_reads_block_ && name.reads_scalar) {
        ledger_.add_sync(op.start, op.end, thread.blamed_for(op.name));
      }
    }
  }

  void replay_call(const TraceSpan& call) {
    const NameTraits& name = spans_.traits[call.name];
    OpStack& thread = thread_of(call);
    // Calls and operators are timed by different clocks, so only the call's middle must be inside.
    thread.leave_before(call.start + call.duration() / 2);
    const std::uint32_t blamed = thread.blamed_for(call.name);
    const bool is_known = call.detail != TraceSpans::kOtherRuntime;
    const bool blocks = is_known ? name.blocks : name.blocks_elsewhere;
    const bool may_launch = is_known ? name.launches : !blocks;
    thread.has_launched |= may_launch;
    // A thread that only waits, such as a watchdog, holds nothing up.
    if (blocks && (thread.has_launched || thread.innermost()) && call.end > thread.blocked_until) {
      thread.blocked_until = call.end;
      ledger_.add_sync(call.start, call.end, blamed);
    }
    if (!may_launch) return;

    const Launch launch{.link = call.link,
                        .start = call.start,
                        .end = call.end,
                        .stretch = host_time_.at(call.start),
                        .op = thread.innermost(),
                        .sync_name = blocks ? std::nullopt : std::optional(blamed),
                        .is_counted = is_known};
    if (is_known) count(launch);
    if (call.link != TraceSpans::kNoLink) launches_.add(launch);
  }

  void count(const Launch& launch) {
    if (launch.stretch == nullptr) return;
    ++feed_.launches;
    add_saturating(feed_.launch_ns, launch.end - launch.start);
  }

  void credit(Launch& launch, const TraceSpan& span, DeviceWork work) {
    if (!std::exchange(launch.is_counted, true)) count(launch);
    if (launch.stretch != nullptr) {
      step_phases_[launch.stretch->step].add(launch.stretch->phase, span.duration());
    }
    if (work == DeviceWork::kMemory) {
      if (launch.sync_name && spans_.traits[span.name].copies_to_host && launch.end >= span.end) {
        ledger_.add_sync(launch.start, launch.end, *launch.sync_name);
      }
      return;
    }
    if (launch.op) kernels_by_op_.count(*launch.op, span.duration());
    if (launch.stretch == nullptr) return;
    ++feed_.launched_kernels;
    if (span.duration() < kShortKernelNs) ++feed_.short_kernels;
  }

  OpStack& thread_of(const TraceSpan& span) { return threads_[spans_.threads[span.track].tid]; }

  const TraceSpans& spans_;
  CollectiveList* collectives_;  // may be null
  SpanLog::Cursor ops_, calls_;
  TimelineCursor host_time_, device_time_;
  IdleLedger ledger_;
  std::vector<OpStack> threads_;  // by tid
  std::vector<PhaseSums> step_phases_;
  bool scalar_reads_block_;
  RecentLaunches launches_;
  Tally<NamedTotal> kernels_by_op_;
  DeviceFeed feed_;
};

}  // namespace

void replay_device_feed(const TraceSpans& spans, const std::vector<Stretch>& timeline,
                        CollectiveList& collectives, TraceDigest& digest) {
  DeviceCursor device(spans);
  if (device.done()) return;
  FeedReplay replay(spans, timeline, &collectives);
  replay.run(device);
  replay.write_to(digest);

  const Startup startup = find_startup(spans, timeline);
  digest.startup = startup.costs;
  digest.steady_feed = digest.feed;
  if (startup.costs.empty()) return;
  DeviceCursor again(spans);
  FeedReplay steady(spans, startup.rest, nullptr);
  steady.run(again);
  digest.steady_feed = steady.feed(digest.judged_ns - digest.startup_ns());
}

}  // namespace stepscope
