#include "output/text/diff_report.hpp"

#include <fmt/format.h>

#include <cmath>

#include "base/arithmetic.hpp"
#include "base/json_writer.hpp"
#include "base/units.hpp"
#include "output/json/json_lists.hpp"
#include "output/text/depth_report.hpp"
#include "output/words/warnings.hpp"

namespace stepscope {
namespace {

std::string format_change(double change) { return fmt::format("{:+.0f}%", 100 * change); }
std::string format_time(double ns) { return format_duration(std::llround(ns)); }

std::optional<double> change_of(Sides<double> figure) {
  return figure.a > 0 ? std::optional(figure.b / figure.a - 1) : std::nullopt;
}

std::string describe_change(Sides<double> figure) {
  return figure.a == 0 ? "new" : figure.b == 0 ? "gone" : format_change(figure.b / figure.a - 1);
}

std::vector<std::string> all_warnings(const Diff& diff) {
  std::vector<std::string> all;
  for (const Warning& warning : diff.input_warnings) all.push_back(describe(warning));
  std::ranges::copy(diff.warnings, std::back_inserter(all));
  return all;
}

// "step", "sample"
std::string one_unit(const Diff& diff) {
  return diff.unit.ends_with('s') ? diff.unit.substr(0, diff.unit.size() - 1) : diff.unit;
}

// They come first: the steps that a run did before it died say little about it.
void write_diff_failures(const Diff& diff, TextLayout& layout) {
  constexpr std::size_t kMostShown = 3;
  const auto side = [&](char name, const std::vector<FailedRun>& failures, std::int64_t runs) {
    for (const FailedRun& run : first_of(failures, kMostShown)) {
      layout.paragraph("",
                       fmt::format("{}{} did not finish: {}.", name,
                                   runs > 1 ? fmt::format(" ({})", run.path) : "", run.diagnosis),
                       Tone::kBad);
    }
    if (failures.size() > kMostShown) {
      layout.paragraph("",
                       fmt::format("Nor did {} more of {}.", failures.size() - kMostShown, name),
                       Tone::kBad);
    }
  };
  side('B', diff.failures.b, diff.runs.b);
  side('A', diff.failures.a, diff.runs.a);
}

void write_diff_verdict(const Diff& diff, TextLayout& layout) {
  constexpr std::array kWords = {"Same", "Slower", "Faster", "Inconclusive"};
  const TimeChange& time = diff.step_time;
  const bool is_good =
      !diff.has_failure() && (time.verdict == Verdict::kSame || time.verdict == Verdict::kFaster);
  const std::string word =
      diff.has_failure() ? fmt::format("In the steps that were done, {}", to_string(time.verdict))
                         : kWords.at(static_cast<std::size_t>(time.verdict));
  layout.paragraph(
      "",
      fmt::format("{}: {} → {} per {}, {} (with noise, {} to {}).", word, format_time(time.a_ns),
                  format_time(time.b_ns), one_unit(diff), format_change(time.change),
                  format_change(time.low), format_change(time.high)),
      is_good ? Tone::kGood : Tone::kBad);
  if (time.verdict != Verdict::kInconclusive) return;
  layout.paragraph("  → ",
                   std::min(diff.runs.a, diff.runs.b) >= 3
                       ? "Noise could hide a change. Record more runs, or use a quieter machine."
                       : "Noise could hide a change. Record each side three times or more, in "
                         "turns, into a folder each, and compare the folders.");
}

void write_diff_sides(const Diff& diff, TextLayout& layout) {
  const auto side = [&](std::string_view label, const std::string& path, std::int64_t runs,
                        std::int64_t steps) {
    layout.paragraph(label, fmt::format("{} ({}{})", path, counted(steps, "step"),
                                        runs > 1 ? fmt::format(" in {} runs", runs) : ""));
  };
  side("A          ", diff.paths.a, diff.runs.a, diff.steps.a);
  side("B          ", diff.paths.b, diff.runs.b, diff.steps.b);
  std::string_view label = "Set-up     ";
  if (diff.setup_changes.empty()) layout.paragraph(label, "no known difference");
  const auto shown = [](const std::optional<std::string>& value) {
    return TextLayout::shorten(value.value_or("unknown"), 60);
  };
  for (const auto& [name, value] : diff.setup_changes) {
    layout.paragraph(std::exchange(label, "           "),
                     fmt::format("{}: {} → {}", name, shown(value.a), shown(value.b)));
  }
  for (const std::string& warning : all_warnings(diff)) layout.paragraph("Warning    ", warning);
}

void write_diff_ops(const Diff& diff, bool kernels, std::size_t top, TextLayout& layout) {
  std::vector<TextLayout::Row> rows = {
      {kernels ? "Kernel" : "Operator", "Calls/step A", "B", "Self time A", "B", "Change"}};
  std::int64_t more = 0;
  for (const OpChange& op : diff.ops) {
    if (op.is_kernel != kernels) continue;
    if (top != 0 && rows.size() > top) {
      ++more;
      continue;
    }
    rows.push_back(
        {short_name(op.name, 44), fmt::format("{:.5g}", op.calls.a * diff.units_per_step.a),
         fmt::format("{:.5g}", op.calls.b * diff.units_per_step.b), format_time(op.self_ns.a),
         format_time(op.self_ns.b), describe_change(op.self_ns)});
  }
  if (rows.size() == 1) return;
  layout.blank_line();
  layout.table(std::move(rows), "l");
  if (more > 0) layout.paragraph("", fmt::format("and {} more; --top 0 lists all", more));
}

template <typename T>
void write_sides(JsonWriter& json, const Sides<T>& sides) {
  json.key("a").value(sides.a);
  json.key("b").value(sides.b);
}

void write_failures(JsonWriter& json, const std::vector<FailedRun>& failures) {
  write_objects(json, failures, [&](const FailedRun& run) {
    json.key("path").value(run.path);
    json.key("state").value(to_string(run.state));
    json.key("diagnosis").value(run.diagnosis);
  });
}

void write_times(JsonWriter& json, Sides<double> ns, std::string_view suffix = "ns") {
  json.key(fmt::format("a_{}", suffix)).value(std::llround(ns.a));
  json.key(fmt::format("b_{}", suffix)).value(std::llround(ns.b));
}

}  // namespace

void write_text_diff(const Diff& diff, std::size_t top, TextLayout& layout) {
  write_diff_failures(diff, layout);
  write_diff_verdict(diff, layout);
  layout.blank_line();
  write_diff_sides(diff, layout);
  std::vector<TextLayout::Row> rows = {{"Mean per " + one_unit(diff), "A", "B", "Change"}};
  for (const auto& [name, ns] : diff.phases) {
    rows.push_back(
        {TextLayout::shorten(name, 24), format_time(ns.a), format_time(ns.b), describe_change(ns)});
  }
  layout.blank_line();
  layout.table(std::move(rows), "l");
  for (const bool kernels : {false, true}) write_diff_ops(diff, kernels, top, layout);
}

void write_json_diff(const Diff& diff, Output& output) {
  JsonWriter json(output, 2);
  json.object([&] {
    json.key("schema").value(1);
    json.key("verdict").value(to_string(diff.step_time.verdict));
    json.key("failures").object([&] {
      write_failures(json.key("a"), diff.failures.a);
      write_failures(json.key("b"), diff.failures.b);
    });
    json.key("unit").value(diff.unit);
    json.key("units_per_step").object([&] { write_sides(json, diff.units_per_step); });
    json.key("runs").object([&] { write_sides(json, diff.runs); });
    json.key("warnings").values(all_warnings(diff));
    write_objects(json.key("setup_changes"), diff.setup_changes, [&](const SetupChange& change) {
      json.key("name").value(change.name);
      write_sides(json, change.value);
    });
    json.key("step_time").object([&] {
      write_times(json, {diff.step_time.a_ns, diff.step_time.b_ns});
      json.key("change").value(diff.step_time.change);
      json.key("low").value(diff.step_time.low);
      json.key("high").value(diff.step_time.high);
    });
    write_objects(json.key("phases"), diff.phases, [&](const PhaseChange& phase) {
      json.key("name").value(phase.name);
      write_times(json, phase.ns);
      json.key("change").value(change_of(phase.ns));
    });
    write_objects(json.key("ops"), diff.ops, [&](const OpChange& op) {
      json.key("name").value(op.name);
      json.key("kind").value(op.is_kernel ? "kernel" : "operator");
      json.key("a_calls").value(op.calls.a);
      json.key("b_calls").value(op.calls.b);
      write_times(json, op.ns);
      write_times(json, op.self_ns, "self_ns");
    });
  });
}

}  // namespace stepscope
