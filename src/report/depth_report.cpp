#include "report/depth_report.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <set>

#include "analysis/trace_digest.hpp"
#include "base/units.hpp"

namespace stepscope {
namespace {

constexpr std::size_t kOperatorWidth = 52;

template <typename Item>
std::span<const Item> first_of(const std::vector<Item>& items, std::size_t count) {
  return std::span(items).first(std::min(count, items.size()));
}

double share_of(Nanos part, double whole) {
  return whole > 0 ? static_cast<double>(part) / whole : 0;
}

void write_kernels_text(const DeviceFigures& device, std::size_t top, TextLayout& layout) {
  double all = 0;
  for (const NamedTotal& kernel : device.top_kernels) all += static_cast<double>(kernel.total_ns);
  std::vector<TextLayout::Row> rows = {{"Kernel", "Calls", "Total", "Share"}};
  for (const NamedTotal& kernel : first_of(device.top_kernels, top)) {
    rows.push_back({TextLayout::shorten(kernel.name, kOperatorWidth), format_count(kernel.calls),
                    format_duration(kernel.total_ns),
                    format_percent(share_of(kernel.total_ns, all))});
  }
  layout.blank_line();
  layout.table(std::move(rows), "l");
}

void write_window_json(JsonWriter& json, const WindowDigest& window) {
  json.key("attempt").value(window.attempt);
  json.key("stage").value(window.stage);
  json.key("first_step").value(window.first_step);
  json.key("last_step").value(window.last_step);
  json.key("complete").value(window.complete);
  json.key("engine").value(window.engine);
  json.key("pause_ns").value(window.pause_ns);
  json.key("dropped_events").value(window.dropped_events);
  json.key("trace").value(window.trace.empty() ? std::nullopt
                                               : std::optional(window.trace.string()));
}

void write_device_json(JsonWriter& json, const DeviceFigures& device, std::size_t top) {
  json.key("kernel_calls").value(device.kernel_calls);
  json.key("span_ns").value(device.span_ns);
  json.key("busy_ns").value(device.busy_ns);
  json.key("idle_ns").value(device.idle_ns);
  json.key("compute_ns").value(device.compute_ns);
  json.key("communication_ns").value(device.communication_ns);
  json.key("exposed_communication_ns").value(device.exposed_communication_ns);
  json.key("memory_ns").value(device.memory_ns);
  json.key("top_kernels").array([&] {
    for (const NamedTotal& kernel : first_of(device.top_kernels, top)) {
      json.object([&] {
        json.key("name").value(kernel.name);
        json.key("calls").value(kernel.calls);
        json.key("total_ns").value(kernel.total_ns);
      });
    }
  });
}

}  // namespace

void write_windows_text(const RankDigest& rank, std::string_view whose, std::size_t top,
                        TextLayout& layout) {
  if (rank.windows.empty()) return;
  std::vector<std::string> ranges;
  for (const WindowDigest& window : first_of(rank.windows, top)) {
    std::string& range = ranges.emplace_back(window.stage == "train" ? "" : window.stage + " ");
    range += std::to_string(window.first_step);
    if (window.last_step != window.first_step) range += fmt::format("-{}", window.last_step);
    if (!window.complete) range += " (incomplete)";
  }
  if (ranges.size() < rank.windows.size())
    ranges.push_back(fmt::format("and {} more", rank.windows.size() - ranges.size()));
  std::set<std::string_view> engines;
  Nanos pause_ns = 0;
  for (const WindowDigest& window : rank.windows) {
    engines.insert(window.engine);
    pause_ns += window.pause_ns;
  }
  layout.paragraph(
      "Windows    ",
      fmt::format("steps {}{}; {} engine, for which training stood still for {} in all",
                  fmt::join(ranges, ", "), whose, fmt::join(engines, " and "),
                  format_duration(pause_ns)));
}

void write_operators_text(const RankDigest& rank, std::size_t top, TextLayout& layout) {
  if (!rank.traces) return;
  // By total time, the list would be full of wrappers around the same few operators.
  std::vector<OpTotal> ops = rank.traces->ops;
  std::ranges::stable_sort(ops, std::greater{}, &OpTotal::self_ns);
  double all = 0;
  for (const OpTotal& op : ops) all += static_cast<double>(op.self_ns);
  std::vector<TextLayout::Row> rows = {{"Operator", "Calls", "Total", "Self", "Share"}};
  for (const OpTotal& op : first_of(ops, top)) {
    rows.push_back({TextLayout::shorten(op.name, kOperatorWidth), format_count(op.calls),
                    format_duration(op.total_ns), format_duration(op.self_ns),
                    format_percent(share_of(op.self_ns, all))});
  }
  if (!ops.empty()) {
    layout.blank_line();
    layout.table(std::move(rows), "l");
  }
  if (rank.traces->device) write_kernels_text(*rank.traces->device, top, layout);
}

void write_depth_json(JsonWriter& json, const RankDigest& rank, std::size_t top) {
  const TraceDigest* traces = rank.traces.get();
  json.key("windows").array([&] {
    for (const WindowDigest& window : rank.windows)
      json.object([&] { write_window_json(json, window); });
  });
  json.key("op_calls").value(traces != nullptr ? std::optional(traces->op_calls) : std::nullopt);
  json.key("top_ops").array([&] {
    if (traces == nullptr) return;
    for (const OpTotal& op : first_of(traces->ops, top)) {
      json.object([&] {
        json.key("name").value(op.name);
        json.key("calls").value(op.calls);
        json.key("total_ns").value(op.total_ns);
        json.key("self_ns").value(op.self_ns);
      });
    }
  });
  json.key("device");
  if (traces == nullptr || !traces->device) return json.value(std::nullopt);
  json.object([&] { write_device_json(json, *traces->device, top); });
}

}  // namespace stepscope
