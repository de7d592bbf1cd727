#include "output/text/device_report.hpp"

#include <fmt/format.h>

#include "base/arithmetic.hpp"
#include "base/units.hpp"
#include "output/json/json_lists.hpp"
#include "output/text/depth_report.hpp"

namespace stepscope {
namespace {

constexpr std::size_t kStartupNameWidth = 32;

// The host's allocator reserves nothing, whatever number torch writes for it.
std::int64_t reserved_of(const MemoryPeak& peak) {
  return peak.device == "cpu" ? 0 : peak.reserved_bytes;
}

std::string describe_device(const DeviceFigures& device) {
  const auto share = [&](Nanos ns) { return format_percent(fraction(ns, device.span_ns)); };
  std::string text =
      fmt::format("idle {} of its {} span{}; compute {}", share(device.idle_ns),
                  format_duration(device.span_ns),
                  device.device_count > 1 ? fmt::format(" on {} devices", device.device_count) : "",
                  share(device.compute_ns));
  if (device.communication_ns > 0) {
    text += fmt::format(", communication {} (exposed {})", share(device.communication_ns),
                        share(device.exposed_communication_ns));
  }
  if (device.memory_ns > 0) text += fmt::format(", copies {}", share(device.memory_ns));
  return text;
}

// `more` adds the members that only this kind of total has.
template <typename Total, typename More>
void write_totals(JsonWriter& json, const std::vector<Total>& totals, std::size_t top, More more) {
  write_objects(json, first_of(totals, top), [&](const Total& total) {
    json.key("name").value(total.name);
    json.key("calls").value(total.calls);
    json.key("total_ns").value(total.total_ns);
    more(total);
  });
}

void write_totals(JsonWriter& json, const std::vector<NamedTotal>& totals, std::size_t top) {
  write_totals(json, totals, top, [](const NamedTotal& /*total*/) {});
}

void write_feed(JsonWriter& json, const DeviceFeed& feed, std::size_t top) {
  json.key("duration_ns").value(feed.judged_ns);
  json.key("idle_ns").value(feed.idle_ns);
  json.key("idle_causes").object([&] {
    json.key("queued").value(feed.causes.queued_ns);
    json.key("data").value(feed.causes.data_ns);
    json.key("unknown").value(feed.causes.unknown_ns);
    json.key("sync").value(feed.causes.sync_ns);
    json.key("launch").value(feed.causes.launch_ns);
    json.key("host").value(feed.causes.host_ns);
  });
  json.key("idle_phases").members(feed.idle_phases);
  write_totals(json.key("idle_ops"), feed.idle_ops, top);
  write_totals(json.key("syncs"), feed.syncs, top,
               [&](const SyncTotal& sync) { json.key("idle_ns").value(sync.idle_ns); });
  json.key("launches").value(feed.launches);
  json.key("launch_ns").value(feed.launch_ns);
}

std::optional<std::int64_t> unless_zero(std::int64_t bytes) {
  return bytes > 0 ? std::optional(bytes) : std::nullopt;
}

void write_figures(JsonWriter& json, const TraceDigest& trace, const DeviceFigures& device,
                   std::size_t top) {
  json.key("kernel_calls").value(device.kernel_calls);
  json.key("span_ns").value(device.span_ns);
  json.key("busy_ns").value(device.busy_ns);
  json.key("idle_ns").value(device.idle_ns);
  json.key("compute_ns").value(device.compute_ns);
  json.key("communication_ns").value(device.communication_ns);
  json.key("exposed_communication_ns").value(device.exposed_communication_ns);
  json.key("memory_ns").value(device.memory_ns);
  write_totals(json.key("top_kernels"), device.top_kernels, top);
  write_totals(json.key("kernels_by_op"), trace.kernels_by_op, top);
  write_totals(json.key("copies"), device.copies, top,
               [&](const CopyTotal& copy) { json.key("bytes").value(unless_zero(copy.bytes)); });
  json.key("startup_ns").value(trace.startup_ns());
  json.key("feed");
  if (!trace.feed) return json.value(std::nullopt);
  json.object([&] { write_feed(json, *trace.feed, top); });
}

}  // namespace

void write_device_text(const TraceDigest& trace, TextLayout& layout) {
  if (trace.device) {
    layout.paragraph("Device     ", describe_device(*trace.device));
    if (!trace.startup.empty()) {
      layout.paragraph("Start-up   ",
                       fmt::format("{} idle in first calls, most in {}; findings leave that out",
                                   format_duration(trace.startup_ns()),
                                   short_name(trace.startup.front().name, kStartupNameWidth)));
    }
    const auto& copies = trace.device->copies;
    if (!copies.empty() && fraction(copies.front().total_ns, trace.device->span_ns) >= 0.01) {
      const CopyTotal& copy = copies.front();
      layout.paragraph("Copies     ",
                       fmt::format("most in {}: {} in {}{}", copy.name,
                                   format_duration(copy.total_ns), counted(copy.calls, "call"),
                                   copy.bytes > 0 ? ", " + format_bytes(copy.bytes) : ""));
    }
  }
  std::vector<std::string> peaks;
  for (const MemoryPeak& peak : trace.memory_peaks) {
    std::string& text = peaks.emplace_back(
        fmt::format("{} peak {}", peak.device, format_bytes(peak.allocated_bytes)));
    if (reserved_of(peak) > 0)
      text += fmt::format(" of {} reserved", format_bytes(peak.reserved_bytes));
  }
  if (!peaks.empty()) layout.paragraph("Tensors    ", fmt::format("{}", fmt::join(peaks, "; ")));
}

void write_device_json(JsonWriter& json, const TraceDigest* trace, std::size_t top) {
  json.key("allocator_peaks").object([&] {
    if (trace == nullptr) return;
    for (const MemoryPeak& peak : trace->memory_peaks) {
      json.key(peak.device).object([&] {
        json.key("allocated_bytes").value(peak.allocated_bytes);
        json.key("reserved_bytes").value(unless_zero(reserved_of(peak)));
      });
    }
  });
  json.key("device");
  if (trace == nullptr || !trace->device) return json.value(std::nullopt);
  json.object([&] { write_figures(json, *trace, *trace->device, top); });
}

}  // namespace stepscope
