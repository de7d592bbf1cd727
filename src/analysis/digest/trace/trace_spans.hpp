#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "analysis/digest/trace/span_log.hpp"
#include "analysis/digest/trace/text_ids.hpp"
#include "analysis/digest/trace/trace_digest.hpp"
#include "analysis/digest/trace/trace_vocabulary.hpp"

namespace stepscope {

// Times beyond this, on either side of 0, are left out, so that any difference of two fits.
inline constexpr Nanos kTraceHorizonNs = (Nanos{1} << 62U) - 1;

// What a digest needs of a trace's events. They come in no order, and what a process is may be
// said last, so they are kept until the file has ended.
class TraceSpans {
 public:
  // The `link` of a span that has none. It joins a launch to its device events.
  static constexpr std::uint64_t kNoLink = std::numeric_limits<std::uint64_t>::max();

  struct Thread {
    std::uint32_t tid;  // Ascend reports one thread's operators and calls under two pids.
    bool has_steps = false;
  };

  enum class Process : std::uint8_t { kOther, kHost, kAscendHardware, kHccl };

  // The `detail` of a call of a runtime whose names are not known. It launched if a device event
  // has its link.
  static constexpr std::uint64_t kOtherRuntime = 1;

  // A runtime call or an operator that takes this long may be a cost of starting.
  static constexpr Nanos kSlowCallNs = 1'000'000;

  // Events that were left out or that ask for a warning.
  struct Oddities {
    std::int64_t untimed = 0;
    std::int64_t untimed_on_device = 0;  // those of `untimed` and `unpaired` that are its work
    std::int64_t unpaired = 0;           // a begin without an end, or the reverse
    std::int64_t misfiled = 0;           // operators by their name, in a category that is not known
    std::int64_t at_zero = 0;
    std::int64_t launches = 0;
    std::int64_t device_events = 0;
  };

  // Events that may be a device's work, and that no rule reads.
  struct Skipped {
    std::string category;  // of the first
    std::int64_t events = 0;
    Nanos total_ns = 0;
  };

  void add(const TraceEvent& event);
  // Call it after the last event.
  void seal();

  TextIds names;
  std::vector<NameTraits> traits;  // by name

  // In these a span's `track` is one of `threads`.
  SpanLog ops;
  SpanLog calls;        // those that launch or block
  SpanLog other_calls;  // the slow ones among the rest
  SpanLog marks;        // of phases
  SpanLog gloo;
  std::vector<Thread> threads;

  // Read it through DeviceCursor. `track` is one of `processes`. `detail` is a DeviceWork, kNone
  // if that depends on the process, and above it a copy's bytes or a collective's label.
  SpanLog device;
  static constexpr unsigned kWorkBits = 3;
  std::vector<Process> processes;
  TextIds labels;  // a collective's stated name, a line feed, and its group

  std::vector<TraceStep> steps;
  std::map<std::pair<std::int64_t, std::int64_t>, MemoryPeak> memory;  // by device type and index
  std::optional<Nanos> first_ns, last_ns;
  std::string host_pid;
  bool has_stacks = false;
  Oddities oddities;
  Skipped skipped;  // known once sealed

 private:
  void add_complete(const TraceEvent& event, TraceSpan span);
  void add_host(const TraceEvent& event, EventCategory category, TraceSpan span);
  void add_call(const TraceEvent& event, TraceSpan span);
  void add_unknown(const TraceEvent& event, const TraceSpan& span);
  void count_left_out(const TraceEvent& event, std::int64_t& count);
  void sum_skipped();
  void add_device(const TraceEvent& event, DeviceWork work, TraceSpan span);
  void add_ascend_launch(const TraceEvent& event);
  void add_allocation(const TraceEvent& event);
  void name_process(const TraceEvent& event);
  void cover(const TraceSpan& span);

  std::uint32_t name_of(std::string_view name);
  std::uint32_t thread_of(const TraceEvent& event);
  std::uint32_t process_of(const TraceEvent& event);

  // By process, and whether the events are linked to a launch.
  std::map<std::pair<std::uint32_t, bool>, Skipped> unknown_;
  TextIds pids_, tids_;
  std::map<std::pair<std::uint32_t, std::uint32_t>, std::uint32_t> thread_ids_;
  // Events of one thread or process mostly come in a row.
  std::string last_pid_, last_tid_, last_device_pid_;
  std::optional<std::uint32_t> last_thread_, last_process_;
};

// A trace's device events by start. An Ascend file is one device.
class DeviceCursor {
 public:
  explicit DeviceCursor(const TraceSpans& spans) : spans_(spans), cursor_(spans.device) {
    settle();
  }

  bool done() const { return cursor_.done(); }
  void advance() {
    cursor_.advance();
    settle();
  }

  const TraceSpan& span() const { return cursor_.span(); }
  DeviceWork work() const { return work_; }
  std::uint32_t device() const { return device_; }  // at most the number of processes
  std::uint64_t bytes_or_label() const { return span().detail >> TraceSpans::kWorkBits; }

 private:
  void settle();

  const TraceSpans& spans_;
  SpanLog::Cursor cursor_;
  DeviceWork work_ = DeviceWork::kNone;
  std::uint32_t device_ = 0;
};

}  // namespace stepscope
