#include "output/words/windows.hpp"

#include <fmt/format.h>

#include <set>

#include "base/arithmetic.hpp"
#include "base/units.hpp"
#include "output/words/names.hpp"

namespace stepscope {
namespace {

constexpr std::size_t kStartupNameWidth = 32;

std::string describe_window(const WindowDigest& window) {
  std::string text = window.stage == "train" ? "" : window.stage + " ";
  text += window.first_step ? std::to_string(*window.first_step) : "unmarked";
  if (window.last_step && window.last_step != window.first_step)
    text += fmt::format("-{}", *window.last_step);
  return window.complete ? text : text + " (incomplete)";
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

}  // namespace

void add_windows_line(const RankDigest& rank, std::string_view whose, std::size_t top,
                      Lines& lines) {
  std::set<std::string> engines;
  Nanos pause_ns = 0;
  for (const WindowDigest& window : rank.windows) {
    if (window.engine) engines.insert(*window.engine);
    pause_ns += window.pause_ns.value_or(0);
  }
  // A lone trace file, or files without steps, would only repeat the lines above.
  if (engines.empty() && (rank.windows.size() < 2 || rank.all.step_count == 0)) return;
  std::vector<std::string> ranges;
  for (const WindowDigest& window : first_of(rank.windows, top))
    ranges.push_back(describe_window(window));
  if (ranges.size() < rank.windows.size())
    ranges.push_back(fmt::format("and {} more", rank.windows.size() - ranges.size()));
  std::string text = fmt::format("steps {}{}", fmt::join(ranges, ", "), whose);
  if (!engines.empty()) {
    text = fmt::format("operators recorded in {} ({} engine, which paused training for {})", text,
                       fmt::join(engines, " and "), format_duration(pause_ns));
  }
  lines.add("Windows", text);
}

void add_device_lines(const TraceDigest& trace, Lines& lines) {
  if (trace.device) {
    lines.add("Device", describe_device(*trace.device));
    if (!trace.startup.empty()) {
      lines.add("Start-up",
                fmt::format("{} idle in first calls, most in {}; findings leave that out",
                            format_duration(trace.startup_ns()),
                            short_name(trace.startup.front().name, kStartupNameWidth)));
    }
    const auto& copies = trace.device->copies;
    if (!copies.empty() && fraction(copies.front().total_ns, trace.device->span_ns) >= 0.01) {
      const CopyTotal& copy = copies.front();
      lines.add("Copies", fmt::format("most in {}: {} in {}{}", copy.name,
                                      format_duration(copy.total_ns), counted(copy.calls, "call"),
                                      copy.bytes > 0 ? ", " + format_bytes(copy.bytes) : ""));
    }
  }
  std::vector<std::string> peaks;
  for (const MemoryPeak& peak : trace.memory_peaks) {
    std::string& text = peaks.emplace_back(
        fmt::format("{} peak {}", peak.device, format_bytes(peak.allocated_bytes)));
    if (reserved_of(peak))
      text += fmt::format(" of {} reserved", format_bytes(peak.reserved_bytes));
  }
  if (!peaks.empty()) lines.add("Tensors", fmt::format("{}", fmt::join(peaks, "; ")));
}

}  // namespace stepscope
