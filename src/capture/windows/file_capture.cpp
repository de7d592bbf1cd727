#include "capture/windows/file_capture.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <mutex>

#include "base/output_file.hpp"
#include "base/process.hpp"
#include "base/secrets.hpp"
#include "import/chrome/categories.hpp"
#include "import/chrome/translator.hpp"
#include "import/vocabulary.hpp"

namespace stepscope {
namespace {

bool is_operator_or_range(const TraceEvent& event) {
  const EventCategory category = category_of(event.category);
  return category == EventCategory::kOperator || category == EventCategory::kRange;
}

// On the host or on a device.
bool is_users_range(const TraceEvent& event) {
  const EventCategory category = category_of(event.category);
  return category == EventCategory::kRange || category == EventCategory::kDeviceRange;
}

// The event's JSON, with another name.
std::string with_name(const TraceEvent& event, std::string_view name) {
  std::string json(event.json);
  const std::string before = json_string(event.name);
  const std::size_t key = json.find("\"name\"");
  const std::size_t at = key == std::string::npos ? key : json.find(before, json.find(':', key));
  return at == std::string::npos ? json : json.replace(at, before.size(), json_string(name));
}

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

  Header header() const override { return first_pass().header; }

  Written write_events(TraceWriter& trace) const override {
    Written written;
    for_each([&](const TraceEvent& event, Nanos base_ns) {
      if (event.type == 'X' && may_be_device_work(event)) ++written.device_events;
      const bool is_range = is_users_range(event);
      const std::string name = is_range ? name_without_secrets(event.name) : std::string();
      if (!is_range || name == event.name) return trace.copy(event, base_ns);
      trace.event(with_name(event, name));  // The window's times count from this file's base.
    });
    return written;
  }

  model::SourceInfo read(model::EventSink& sink) const override {
    Translator translator(sink);
    const TraceFile file =
        for_each([&](const TraceEvent& event, Nanos /*base_ns*/) { translator.add(event); });
    return translator.finish(path(), file);
  }

 private:
  struct FirstPass {
    Header header;
    std::optional<Nanos> cut;  // on the file's own clock
  };

  // The header may stand after the events, and the tail's mark anywhere among them.
  const FirstPass& first_pass() const {
    const std::lock_guard lock(mutex_);
    if (first_pass_) return *first_pass_;
    if (!trace_.command.empty()) run_quietly(trace_.command);
    const std::string mark = fmt::format("{}{}", kStepMarkPrefix, trace_.open_step.value_or(-1));
    std::optional<Nanos> mark_start;
    Nanos last_call = 0;
    TraceFile file = read_trace(path(), [&](const TraceEvent& event) {
      if (!is_operator_or_range(event) || !event.start_ns) return;
      if (event.name == mark) {
        mark_start = event.start_ns;
      } else {
        last_call = std::max(last_call, *event.start_ns);
      }
    });
    const bool keep =
        trace_.tail == Tail::kKeep || (trace_.tail == Tail::kKeepIfBusy && last_call >= mark_start);
    std::erase_if(file.members, [](const auto& member) { return member.first == "traceName"; });
    return first_pass_.emplace(FirstPass{{file.base_time_ns.value_or(0), std::move(file.members)},
                                         keep ? std::nullopt : mark_start});
  }

  template <typename Visit>
  TraceFile for_each(Visit&& visit) const {
    const FirstPass& known = first_pass();
    return read_trace(path(), [&](const TraceEvent& event) {
      // The device runs behind the host: what it does after the cut may be a whole step's work.
      if (known.cut && event.start_ns >= known.cut && is_framework_event(event)) return;
      const auto name = is_users_range(event) && event.external_id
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
  mutable std::optional<FirstPass> first_pass_;
};

}  // namespace

std::shared_ptr<const Capture> make_file_capture(ForeignTrace trace) {
  return std::make_shared<FileCapture>(std::move(trace));
}

}  // namespace stepscope
