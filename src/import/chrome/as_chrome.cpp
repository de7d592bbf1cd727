#include "import/chrome/as_chrome.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <string>

#include "base/json_writer.hpp"
#include "base/text.hpp"
#include "import/chrome/chrome_importer.hpp"
#include "import/chrome/event_batch.hpp"
#include "import/chrome/trace_header.hpp"
#include "import/chrome/trace_writer.hpp"
#include "import/vocabulary.hpp"

namespace stepscope {
namespace {

// Writes each event of the model in Kineto's schema.
class ChromeFormatter final : public model::EventSink {
 public:
  explicit ChromeFormatter(const EventHandler& handle) : handle_(handle) {}

  void on_step(const model::StepMark& mark) override {
    add_argument("External id", mark.id);
    write_complete("user_annotation", fmt::format("{}{}", kStepMarkPrefix, mark.step), mark);
  }

  void on_span(const model::Span& span) override {
    add_argument("External id", span.id);
    if (!span.shapes.empty()) add_literal("Input Dims", span.shapes);
    write_complete(category_for(span.kind), names[span.name], span);
  }

  void on_python_call(const model::PythonCall& call) override {
    write_complete("python_function", call.function, call);
  }

  void on_runtime_call(const model::RuntimeCall& call) override {
    add_argument("correlation", call.correlation);
    write_complete("device_runtime", names[call.name], call);
  }

  void on_launch(const model::LaunchMark& launch) override {
    on_runtime_call(
        {names.id_of("Launch"), launch.track, launch.time_ns, launch.time_ns, launch.correlation});
  }

  void on_device_work(const model::DeviceWork& work) override {
    using enum model::DeviceWork::Kind;
    add_argument("External id", work.span_id);
    add_argument("correlation", work.correlation);
    if (work.kind == kMemory) add_argument("bytes", work.bytes);
    if (work.kind == kCommunication) {
      add_literal("Collective name", json_string(work.collective.operation));
      add_literal("Process Group Name", json_string(work.collective.group));
    }
    write_complete(work.kind == kCompute  ? "kernel"
                   : work.kind == kMemory ? "gpu_memcpy"
                                          : "collective_comm",
                   names[work.name], work);
  }

  void on_allocation(const model::Allocation& allocation) override {
    const std::string_view device = names[allocation.device];
    add_argument("Device Type", allocation.is_on_host ? 0 : 1);
    add_argument("Device Id", parse_integer(device.substr(device.find(':') + 1)));
    add_argument("Bytes", allocation.bytes);
    add_argument("Total Allocated", allocation.allocated_bytes);
    add_argument("Total Reserved", allocation.reserved_bytes);
    write(fmt::format(R"("ph":"i","name":"[memory]","pid":0,"tid":0,"ts":{})",
                      microseconds(allocation.time_ns.value_or(0))));
  }

 private:
  static std::string_view category_for(model::Span::Kind kind) {
    switch (kind) {
      case model::Span::Kind::kOperator:
        return "cpu_op";
      case model::Span::Kind::kRange:
        return "user_annotation";
      case model::Span::Kind::kPhase:
        return "phase";
      case model::Span::Kind::kModule:
        return "python_function";
      case model::Span::Kind::kDeviceRange:
        return "gpu_user_annotation";
      case model::Span::Kind::kOther:
        break;
    }
    return "";
  }

  static std::string microseconds(Nanos ns) {
    fmt::memory_buffer text;
    append_microseconds(text, ns);
    return fmt::to_string(text);
  }

  static std::string id_literal(const std::string& id) {
    const auto number = parse_integer(id);
    return number ? std::to_string(*number) : json_string(id);
  }

  void add_literal(std::string_view key, std::string_view json) {
    arguments_ += fmt::format(R"({}"{}":{})", arguments_.empty() ? "" : ",", key, json);
  }

  void add_argument(std::string_view key, std::optional<std::int64_t> number) {
    if (number) add_literal(key, std::to_string(*number));
  }

  template <typename Event>
  void write_complete(std::string_view category, std::string_view name, const Event& event) {
    write(fmt::format(R"("ph":"X","cat":"{}","name":{},"pid":{},"tid":{},"ts":{},"dur":{})",
                      category, json_string(name), id_literal(tracks.process(event.track)),
                      id_literal(tracks.thread(event.track)), microseconds(event.start_ns),
                      microseconds(event.end_ns - event.start_ns)));
  }

  void write(std::string_view members) {
    const std::string text = fmt::format(R"({{{},"args":{{{}}}}},)", members, arguments_);
    arguments_.clear();
    std::ranges::copy(text, batch_.resize(text.size()));
    if (!batch_.parse()) throw Error("cannot export an event that is not valid JSON: " + text);
    for (const TraceEvent& event : batch_.events()) handle_(event);
  }

  const EventHandler& handle_;
  std::string arguments_;  // of the event that is written next
  EventBatch batch_;
};

TraceFile header_from(const model::SourceInfo& info) {
  TraceFile file;
  const auto add = [&](std::string_view key, std::string json) {
    add_trace_member(file, json_string(key), std::move(json));
  };
  if (info.rank) {
    add("distributedInfo",
        fmt::format(R"({{"rank": {}, "world_size": {}, "backend": {}}})", *info.rank,
                    info.world_size.value_or(-1), json_string(info.backend)));
  }
  if (info.base_time_ns) add("baseTimeNanoseconds", std::to_string(*info.base_time_ns));
  if (!info.host.empty()) add("host_name", json_string(info.host));
  file.truncated = info.truncated;
  return file;
}

}  // namespace

TraceFile read_as_chrome(const fs::path& path, const EventHandler& handle,
                         const ReadOptions& options, Importers importers) {
  const Importer& importer = pick_importer(path, importers);
  if (importer.read == kChromeImporter.read) return read_trace(path, handle, options);
  ChromeFormatter formatter(handle);
  return header_from(importer.read(path, formatter, options));
}

}  // namespace stepscope
