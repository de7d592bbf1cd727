#include "output/text/depth_report.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <set>

#include "analysis/digest/trace/trace_digest.hpp"
#include "base/arithmetic.hpp"
#include "base/units.hpp"
#include "output/text/device_report.hpp"

namespace stepscope {
namespace {

constexpr std::size_t kOperatorWidth = 52;

void write_kernels_text(const DeviceFigures& device, Nanos judged_ns, std::size_t top,
                        TextLayout& layout) {
  // A device may run on after the host's last step, and its kernels count then too.
  const int devices = std::max(device.device_count, 1);
  const Nanos whole_ns = std::max(device.span_ns / devices, judged_ns);
  std::vector<TextLayout::Row> rows = {{"Kernel", "Calls", "Total", "Share"}};
  for (const NamedTotal& kernel : first_of(device.top_kernels, top)) {
    rows.push_back({short_name(kernel.name, kOperatorWidth), format_count(kernel.calls),
                    format_duration(kernel.total_ns),
                    format_percent(fraction(kernel.total_ns / devices, whole_ns))});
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

std::string describe_window(const WindowDigest& window) {
  std::string text = window.stage == "train" ? "" : window.stage + " ";
  text += window.first_step ? std::to_string(*window.first_step) : "unmarked";
  if (window.last_step && window.last_step != window.first_step)
    text += fmt::format("-{}", *window.last_step);
  return window.complete ? text : text + " (incomplete)";
}

}  // namespace

std::string short_name(std::string name, std::size_t characters) {
  for (const std::string_view filler :
       {"void ", "at::native::", "(anonymous namespace)::", "autograd::engine::"}) {
    for (std::size_t at = 0; name.size() > characters && (at = name.find(filler, at)) < characters;)
      name.erase(at, filler.size());
  }
  return TextLayout::shorten(name, characters);
}

void write_windows_text(const RankDigest& rank, std::string_view whose, std::size_t top,
                        TextLayout& layout) {
  if (rank.windows.empty() ||
      (rank.is_traced && (rank.all.step_count == 0 || rank.windows.size() == 1)))
    return;
  std::vector<std::string> ranges;
  for (const WindowDigest& window : first_of(rank.windows, top))
    ranges.push_back(describe_window(window));
  if (ranges.size() < rank.windows.size())
    ranges.push_back(fmt::format("and {} more", rank.windows.size() - ranges.size()));
  const std::string steps = fmt::format("steps {}{}", fmt::join(ranges, ", "), whose);
  if (rank.is_traced) return layout.paragraph("Windows    ", steps);
  std::set<std::string> engines;
  Nanos pause_ns = 0;
  for (const WindowDigest& window : rank.windows) {
    engines.insert(window.engine.value_or("?"));
    pause_ns += window.pause_ns.value_or(0);
  }
  layout.paragraph("Windows    ",
                   fmt::format("{}; {} engine, for which training stood still for {} in all", steps,
                               fmt::join(engines, " and "), format_duration(pause_ns)));
}

void write_operators_text(const RankDigest& rank, std::size_t top, TextLayout& layout) {
  if (!rank.traces) return;
  // By total time, the list would be full of wrappers around the same few operators.
  std::vector<OpTotal> ops = rank.traces->ops;
  std::ranges::stable_sort(ops, std::greater{}, &OpTotal::self_ns);
  std::vector<TextLayout::Row> rows = {{"Operator", "Calls", "Total", "Self", "Share"}};
  const std::vector<NamedTotal>& launched = rank.traces->kernels_by_op;
  if (!launched.empty()) rows[0].emplace_back("Its kernels");
  for (const OpTotal& op : first_of(ops, top)) {
    rows.push_back({short_name(op.name, kOperatorWidth), format_count(op.calls),
                    format_duration(op.total_ns), format_duration(op.self_ns),
                    format_percent(rank.traces->share_of_op(op.name))});
    const auto kernels = std::ranges::find(launched, op.name, &NamedTotal::name);
    if (kernels != launched.end()) rows.back().push_back(format_duration(kernels->total_ns));
  }
  if (!ops.empty()) {
    layout.blank_line();
    layout.table(std::move(rows), "l");
  }
  const auto& device = rank.traces->device;
  if (device && device->kernel_calls > 0)
    write_kernels_text(*device, rank.traces->judged_ns, top, layout);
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
  json.key("op_shares").object([&] {
    if (traces == nullptr) return;
    for (const OpTotal& op : first_of(traces->ops, top))
      json.key(op.name).value(traces->share_of_op(op.name));
  });
  write_device_json(json, traces, top);
}

}  // namespace stepscope
