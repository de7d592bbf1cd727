#include "capture/windows/file_capture.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <unordered_map>

#include "base/output_file.hpp"
#include "base/process.hpp"
#include "base/secrets.hpp"
#include "base/text.hpp"

namespace stepscope {
namespace {

bool is_operator(const TraceEvent& event) {
  return event.category == "cpu_op" || event.category == "user_annotation";
}

bool is_device_work(const TraceEvent& event) {
  if (event.category == "mtia_ccp_events") return !event.name.starts_with("event_");
  return event.category == "kernel" || event.category.starts_with("gpu_mem");
}

// What torch.profiler hides from its sums.
bool is_bookkeeping(std::string_view name) {
  return name.starts_with("profiler::_record_function_") || name == "aten::is_leaf" ||
         name == "aten::output_nr" || name == "aten::_version";
}

// The event's JSON, with another name.
std::string with_name(const TraceEvent& event, std::string_view name) {
  std::string json(event.json);
  const std::string before = json_string(event.name);
  const std::size_t key = json.find("\"name\"");
  const std::size_t at = key == std::string::npos ? key : json.find(before, json.find(':', key));
  return at == std::string::npos ? json : json.replace(at, before.size(), json_string(name));
}

class TimelineBuilder {
 public:
  void add(const TraceEvent& event, Nanos base_ns) {
    if (!event.start_ns) return;
    const Nanos start = *event.start_ns + base_ns;
    if (event.name == "[memory]" && event.bytes) {
      const bool host = event.device_type.value_or(0) == 0;
      timeline_.allocations.push_back({start, host ? *event.bytes : 0, host ? 0 : *event.bytes});
    }
    const bool user = event.category.ends_with("user_annotation");
    const bool on_device = is_device_work(event) || event.category == "gpu_user_annotation";
    const bool launch = event.category.ends_with("_runtime") || event.category.ends_with("_driver");
    if (event.type != 'X' || event.duration_ns.value_or(-1) < 0) return;
    if (!(is_operator(event) || on_device || launch) || is_bookkeeping(event.name)) return;

    const bool async = user && (event.name.starts_with("gloo:") || event.name.starts_with("nccl:"));
    const auto [known, added] = tracks_.try_emplace(
        {std::string(event.pid), std::string(event.tid)}, timeline_.tracks.size());
    if (added) timeline_.tracks.push_back({parse_integer(event.tid).value_or(0), {}});
    auto& events = timeline_.tracks[known->second].events;
    if (event.external_id.value_or(0) != 0) {
      if (is_operator(event)) launchers_[*event.external_id] = {known->second, events.size()};
      if (is_device_work(event)) kernel_ns_[*event.external_id] += *event.duration_ns;
    }
    events.push_back({.start_ns = start,
                      .end_ns = start + *event.duration_ns,
                      .name = intern(event.name),
                      .shapes = event.input_dims.empty() ? 0 : intern(event.input_dims),
                      .flags = static_cast<std::uint8_t>((user ? Timeline::kUserRange : 0) |
                                                         (async ? Timeline::kAsync : 0) |
                                                         (on_device ? Timeline::kOnDevice : 0))});
  }

  Timeline finish() {
    for (const auto& [id, ns] : kernel_ns_) {
      const auto found = launchers_.find(id);
      if (found == launchers_.end()) continue;
      timeline_.tracks[found->second.first].events[found->second.second].kernel_ns = ns;
    }
    for (Timeline::Track& track : timeline_.tracks) {
      std::ranges::stable_sort(track.events, {}, [](const Timeline::Event& event) {
        return std::pair(event.start_ns, -event.end_ns);
      });
    }
    std::ranges::stable_sort(timeline_.allocations, {}, &Timeline::Allocation::time_ns);
    return std::move(timeline_);
  }

 private:
  std::uint32_t intern(std::string_view text) {
    const auto [found, added] = ids_.try_emplace(std::string(text), timeline_.texts.size());
    if (added) timeline_.texts.emplace_back(text);
    return found->second;
  }

  Timeline timeline_;
  std::unordered_map<std::string, std::uint32_t> ids_;
  std::map<std::pair<std::string, std::string>, std::size_t> tracks_;
  std::unordered_map<std::int64_t, std::pair<std::size_t, std::size_t>> launchers_;
  std::unordered_map<std::int64_t, Nanos> kernel_ns_;
};

class FileCapture final : public Capture {
 public:
  explicit FileCapture(ForeignTrace trace) : trace_(std::move(trace)) {
    if (!trace_.command.empty() || trace_.to_delete.empty()) return;
    scratch_.emplace(trace_.path);
    delete_folder();
  }
  FileCapture(const FileCapture&) = delete;
  FileCapture& operator=(const FileCapture&) = delete;
  ~FileCapture() override {
    if (::getpid() == pid_) delete_folder();
  }

  Header header() const override { return survey().header; }

  Written write_events(TraceWriter& trace) const override {
    Written written;
    for_each([&](const TraceEvent& event, Nanos base_ns) {
      // Ascend's device events have no category.
      if (event.type == 'X' && (is_device_work(event) || event.category.empty())) {
        ++written.device_events;
      }
      const bool is_range = event.category.ends_with("user_annotation");
      const std::string name = is_range ? name_without_secrets(event.name) : std::string();
      if (!is_range || name == event.name) return trace.copy(event, base_ns);
      trace.event(with_name(event, name));  // The window's times count from this file's base.
    });
    return written;
  }

  Timeline timeline() const override {
    TimelineBuilder builder;
    for_each([&](const TraceEvent& event, Nanos base_ns) { builder.add(event, base_ns); });
    return builder.finish();
  }

 private:
  struct Survey {
    Header header;
    std::optional<Nanos> cut;  // on the file's own clock
  };

  // The header may stand after the events, and the tail's mark anywhere among them.
  const Survey& survey() const {
    const std::lock_guard lock(mutex_);
    if (survey_) return *survey_;
    if (!trace_.command.empty()) run_quietly(trace_.command);
    const std::string mark = fmt::format("{}{}", kStepMarkPrefix, trace_.open_step.value_or(-1));
    std::optional<Nanos> mark_start;
    Nanos last_call = 0;
    TraceFile file = read_trace(path(), [&](const TraceEvent& event) {
      if (!is_operator(event) || !event.start_ns) return;
      if (event.name == mark) {
        mark_start = event.start_ns;
      } else {
        last_call = std::max(last_call, *event.start_ns);
      }
    });
    const bool keep =
        trace_.tail == Tail::kKeep || (trace_.tail == Tail::kKeepIfBusy && last_call >= mark_start);
    std::erase_if(file.members, [](const auto& member) { return member.first == "traceName"; });
    return survey_.emplace(Survey{{file.base_time_ns.value_or(0), std::move(file.members)},
                                  keep ? std::nullopt : mark_start});
  }

  template <typename Visit>
  void for_each(Visit&& visit) const {
    const Survey& known = survey();
    read_trace(path(), [&](const TraceEvent& event) {
      // The device runs behind the host: what it does after the cut may be a whole step's work.
      const bool host = is_operator(event) || event.category == "python_function" ||
                        event.category == "cpu_instant_event" || event.category == "fwdbwd";
      if (known.cut && host && event.start_ns >= known.cut) return;
      const auto name = event.category.ends_with("user_annotation") && event.external_id
                            ? trace_.true_names.find(*event.external_id)
                            : trace_.true_names.end();
      if (name == trace_.true_names.end()) return visit(event, known.header.base_ns);
      const std::string json = with_name(event, name->second);
      TraceEvent renamed = event;
      renamed.name = name->second;
      renamed.json = json;
      visit(renamed, known.header.base_ns);
    });
  }

  fs::path path() const { return scratch_ ? scratch_->path() : trace_.path; }

  void delete_folder() {
    std::error_code ignored;
    if (!trace_.to_delete.empty()) fs::remove_all(std::exchange(trace_.to_delete, {}), ignored);
  }

  ForeignTrace trace_;
  std::optional<ScratchFile> scratch_;
  pid_t pid_ = ::getpid();
  mutable std::mutex mutex_;
  mutable std::optional<Survey> survey_;
};

}  // namespace

std::shared_ptr<const Capture> make_file_capture(ForeignTrace trace) {
  return std::make_shared<FileCapture>(std::move(trace));
}

}  // namespace stepscope
