#include "analysis/digest/trace/trace_spans.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"

namespace stepscope {
namespace {

bool within_horizon(Nanos ns) { return ns >= -kTraceHorizonNs && ns <= kTraceHorizonNs; }

std::uint64_t link_of(std::optional<std::int64_t> id) {
  return id ? static_cast<std::uint64_t>(*id) : TraceSpans::kNoLink;
}

[[gnu::noinline]] std::string label_of_collective(const TraceEvent& event) {
  return fmt::format("{}\n{}", event.collective, event.process_group);
}

DeviceWork work_of_kernel(std::string_view category, const NameTraits& name) {
  if (category == kCollectiveCategory) return DeviceWork::kCommunicationUnlessOnHost;
  if (name.is_collective) return DeviceWork::kCommunication;
  return category == kMtiaCategory ? name.mtia_work : DeviceWork::kCompute;
}

}  // namespace

// It runs for every event, and never on two threads at once, so its helpers are inlined. Those
// that seldom run are marked noinline: with them, this function alone takes a minute to compile.
[[gnu::flatten]] void TraceSpans::add(const TraceEvent& event) {
  switch (event.type) {
    case 'X': {
      const Nanos start = event.start_ns.value_or(0);
      const Nanos duration = event.duration_ns.value_or(-1);
      if (event.start_ns && within_horizon(start) && duration >= 0 &&
          duration <= kTraceHorizonNs - start) {
        add_complete(event, {.start = start, .end = start + duration});
      } else {
        count_left_out(event, oddities.untimed);
      }
      break;
    }
    case 's':
      if (event.category == "async_npu") add_ascend_launch(event);
      break;
    case 'i':
    case 'I':
      if (event.total_allocated) add_allocation(event);
      break;
    case 'M':
      if (event.name == "process_name") name_process(event);
      break;
    case 'B':
    case 'E':
      count_left_out(event, oddities.unpaired);
      break;
    default:
      break;
  }
}

void TraceSpans::seal() {
  for (SpanLog* log : {&ops, &calls, &other_calls, &marks, &gloo, &device}) log->seal();
  processes.resize(pids_.size(), Process::kOther);
  for (const auto& [ids, thread] : thread_ids_) {
    if (processes[ids.first] == Process::kOther) processes[ids.first] = Process::kHost;
  }
  sum_skipped();
  std::ranges::stable_sort(
      steps, {}, [](const TraceStep& step) { return std::pair(step.start_ns, step.step); });
  // A profiler writes 0 for a time that it missed. A trace may also simply begin there.
  constexpr Nanos kFarFromZero = 3600 * kSecond;
  if (oddities.at_zero > 0 && first_ns.value_or(0) < kFarFromZero) {
    first_ns = std::min<Nanos>(first_ns.value_or(0), 0);
    oddities.at_zero = 0;
  }
}

void TraceSpans::add_complete(const TraceEvent& event, TraceSpan span) {
  const EventCategory category = category_of(event.category);
  if (category == EventCategory::kDeviceRange) return;
  if (const auto step = step_number(event.name)) {
    steps.push_back({.step = *step, .start_ns = span.start, .duration_ns = span.duration()});
    const std::uint32_t thread = thread_of(event);
    threads[thread].has_steps = true;
    if (steps.size() == 1) host_pid = event.pid;
    cover(span);
    return;
  }
  if (category == EventCategory::kUnknown) return add_unknown(event, span);
  if (category == EventCategory::kPython) {
    has_stacks = true;
    if (!is_module_call(event.name)) return;
  }

  span.name = name_of(event.name);
  const NameTraits& name = traits[span.name];
  if (category == EventCategory::kKernel) {
    const DeviceWork work = work_of_kernel(event.category, name);
    if (work != DeviceWork::kNone) add_device(event, work, span);
  } else if (category == EventCategory::kCopy) {
    add_device(event, DeviceWork::kMemory, span);
  } else if (category == EventCategory::kRuntime ||
             (category == EventCategory::kNone && name.blocks)) {
    add_call(event, span);
  } else if (category != EventCategory::kNone) {
    add_host(event, category, span);
  } else {
    add_device(event, DeviceWork::kNone, span);
  }
}

void TraceSpans::add_call(const TraceEvent& event, TraceSpan span) {
  const NameTraits& name = traits[span.name];
  const bool is_known = is_cuda_runtime(event.category) || event.category.empty();
  const bool matters = !is_known || name.launches || name.blocks;
  if (!matters && span.duration() < kSlowCallNs) return;
  span.track = thread_of(event);
  span.link = link_of(event.correlation);
  if (!matters) return other_calls.add(span);
  if (!is_known) span.detail = kOtherRuntime;
  calls.add(span);
  cover(span);
  if (is_known ? name.launches : !name.blocks_elsewhere) ++oddities.launches;
}

[[gnu::noinline]] void TraceSpans::add_unknown(const TraceEvent& event, const TraceSpan& span) {
  if (holds_no_work(event.category)) return;
  if (event.name.starts_with("aten::") && !event.correlation) {
    ++oddities.misfiled;
    return;
  }
  Skipped& unknown = unknown_[{process_of(event), event.correlation.has_value()}];
  if (unknown.events++ == 0) unknown.category = event.category;
  add_saturating(unknown.total_ns, span.duration());
}

[[gnu::noinline]] void TraceSpans::count_left_out(const TraceEvent& event, std::int64_t& count) {
  ++count;
  const EventCategory category = category_of(event.category);
  if (category == EventCategory::kKernel || category == EventCategory::kCopy)
    ++oddities.untimed_on_device;
}

// What lies in the host's process and has no link is some tool's own range.
void TraceSpans::sum_skipped() {
  for (const auto& [where, unknown] : unknown_) {
    const auto [process, is_linked] = where;
    if (processes[process] == Process::kHost && !is_linked) continue;
    if (skipped.events == 0) skipped.category = unknown.category;
    skipped.events += unknown.events;
    add_saturating(skipped.total_ns, unknown.total_ns);
  }
}

void TraceSpans::add_host(const TraceEvent& event, EventCategory category, TraceSpan span) {
  const NameTraits& name = traits[span.name];
  span.track = thread_of(event);
  if (category == EventCategory::kOperator) {
    ops.add(span);
    if (host_pid.empty()) host_pid = event.pid;
  }
  if (category == EventCategory::kPhase) threads[span.track].has_steps = true;
  if (name.phase != kOther) marks.add(span);
  if (name.is_gloo) gloo.add(span);
  if (category == EventCategory::kOperator || name.phase != kOther) cover(span);
}

void TraceSpans::add_device(const TraceEvent& event, DeviceWork work, TraceSpan span) {
  span.track = process_of(event);
  // On Ascend the id of the flow from a launch is the start of the task that it leads to.
  span.link = link_of(work == DeviceWork::kNone ? span.start : event.correlation);
  if (work == DeviceWork::kMemory) {
    span.detail =
        static_cast<std::uint64_t>(std::max<std::int64_t>(event.copied_bytes.value_or(0), 0));
  } else if (work != DeviceWork::kCompute && work != DeviceWork::kNone) {
    span.detail = labels.id_of(label_of_collective(event));
  }
  span.detail = span.detail << kWorkBits | static_cast<std::uint64_t>(work);
  device.add(span);
  ++oddities.device_events;
  cover(span);
}

void TraceSpans::add_ascend_launch(const TraceEvent& event) {
  if (!event.start_ns || !within_horizon(*event.start_ns)) return;
  calls.add({.start = *event.start_ns,
             .end = *event.start_ns,
             .name = name_of("Launch"),
             .track = thread_of(event),
             .link = link_of(parse_integer(event.id))});
  ++oddities.launches;
}

void TraceSpans::add_allocation(const TraceEvent& event) {
  const std::int64_t type = event.device_type.value_or(0);
  MemoryPeak& peak = memory[{type, type == 0 ? 0 : event.device_id.value_or(0)}];
  peak.allocated_bytes = std::max(peak.allocated_bytes, event.total_allocated.value_or(0));
  peak.reserved_bytes = std::max(peak.reserved_bytes, event.total_reserved.value_or(0));
}

void TraceSpans::name_process(const TraceEvent& event) {
  const std::uint32_t process = process_of(event);
  // msprof has renamed the process of the collectives.
  const bool is_hccl = event.given_name == "HCCL" || event.given_name == "Communication";
  processes[process] = event.given_name == "Ascend Hardware" ? Process::kAscendHardware
                       : is_hccl                             ? Process::kHccl
                                                             : Process::kOther;
}

void TraceSpans::cover(const TraceSpan& span) {
  if (span.start == 0) {
    ++oddities.at_zero;
  } else {
    first_ns = std::min(first_ns.value_or(span.start), span.start);
  }
  last_ns = std::max(last_ns.value_or(span.end), span.end);
}

std::uint32_t TraceSpans::name_of(std::string_view name) {
  const std::uint32_t id = names.id_of(name);
  if (id == traits.size()) traits.push_back(traits_of(name));
  return id;
}

std::uint32_t TraceSpans::thread_of(const TraceEvent& event) {
  if (last_thread_ && event.tid == last_tid_ && event.pid == last_pid_) return *last_thread_;
  last_pid_ = event.pid;
  last_tid_ = event.tid;
  const std::uint32_t tid = tids_.id_of(event.tid);
  const auto [entry, is_new] = thread_ids_.try_emplace({pids_.id_of(event.pid), tid},
                                                       static_cast<std::uint32_t>(threads.size()));
  if (is_new) threads.push_back({.tid = tid});
  return last_thread_.emplace(entry->second);
}

std::uint32_t TraceSpans::process_of(const TraceEvent& event) {
  if (last_process_ && event.pid == last_device_pid_) return *last_process_;
  last_device_pid_ = event.pid;
  const std::uint32_t process = pids_.id_of(event.pid);
  processes.resize(pids_.size(), Process::kOther);
  return last_process_.emplace(process);
}

void DeviceCursor::settle() {
  for (; !cursor_.done(); cursor_.advance()) {
    const TraceSpan& next = cursor_.span();
    work_ = static_cast<DeviceWork>(next.detail % (1U << TraceSpans::kWorkBits));
    device_ = next.track;
    const TraceSpans::Process process = spans_.processes[next.track];
    if (work_ == DeviceWork::kCommunicationUnlessOnHost) {
      if (process == TraceSpans::Process::kHost) continue;
      work_ = DeviceWork::kCommunication;
    }
    if (work_ != DeviceWork::kNone) return;

    const NameTraits& name = spans_.traits[next.name];
    if (process == TraceSpans::Process::kAscendHardware) work_ = name.ascend_work;
    if (process == TraceSpans::Process::kHccl && name.is_hccl) work_ = DeviceWork::kCommunication;
    device_ = static_cast<std::uint32_t>(spans_.processes.size());
    if (work_ != DeviceWork::kNone) return;
  }
}

}  // namespace stepscope
