#include "output/text/text_report.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <functional>

#include "analysis/report/verdict.hpp"
#include "base/arithmetic.hpp"
#include "base/units.hpp"
#include "output/text/depth_report.hpp"
#include "output/text/device_report.hpp"
#include "output/text/incident_report.hpp"
#include "output/text/memory_report.hpp"
#include "output/text/rank_table.hpp"
#include "output/text/trainings_report.hpp"
#include "output/words/warnings.hpp"

namespace stepscope {
namespace {

using Row = TextLayout::Row;

constexpr std::size_t kNameWidth = 24;
constexpr std::size_t kFewIncidents = 3;

// How much of the report is shown.
struct Extent {
  std::size_t rows = kDefaultTop;   // of most lists
  std::size_t depth = kDefaultTop;  // of operators and kernels
  std::size_t incidents = kFewIncidents;
  std::size_t advised = SIZE_MAX;  // findings that have their advice
};

void write_verdict(const Report& report, std::size_t advised, TextLayout& layout) {
  const bool healthy = report.verdict == kNothingStandsOut;
  layout.paragraph("", report.verdict, healthy ? Tone::kGood : Tone::kBad);
  if (!report.remedy.empty()) layout.paragraph("  → ", report.remedy);
  for (std::size_t i = 0; i < report.findings.size(); ++i) {
    const Finding& finding = report.findings[i];
    if (finding.message != report.verdict) layout.paragraph("", finding.message, Tone::kBad);
    if (i < advised) layout.paragraph("  → ", finding.advice);
  }
  if (advised < report.findings.size())
    layout.paragraph("  → ", "--top 10 gives the advice on all.");
  for (const std::string& hint : report.hints) layout.paragraph("  → ", hint);
}

void write_run(const Report& report, TextLayout& layout) {
  std::vector<std::string> paths(report.paths.begin(), report.paths.end());
  std::size_t attempts = 0;
  for (const RankDigest& rank : report.ranks) attempts = std::max(attempts, rank.attempts.size());
  std::string scale = counted(leading_rank(report).all.step_count, "step");
  if (report.ranks.size() > 1) scale += ", " + counted(std::ssize(report.ranks), "rank");
  if (attempts > 1) scale += fmt::format(", {} attempts", attempts);
  // A shell's wildcard may have named thousands.
  if (paths.size() > 3) paths = {paths.front(), fmt::format("and {} more", paths.size() - 1)};
  if (const auto model = report.ranks.front().latest().facts.text("device_name"))
    scale += ", " + *model;
  layout.paragraph(report.is_traced() ? "Traces     " : "Run        ",
                   fmt::format("{} ({})", fmt::join(paths, ", "), scale));
  const bool ended_well = report.diagnosis.state <= State::kRunning;
  if (!report.is_traced())
    layout.paragraph("State      ", describe_state(report), ended_well ? Tone::kPlain : Tone::kBad);
  if (!report.missing_ranks.empty()) {
    layout.paragraph("Missing    ",
                     report.is_traced() ? "the traces of " + format_ranks(report.missing_ranks)
                                        : format_ranks(report.missing_ranks) + " left no recording",
                     Tone::kBad);
  }
}

void write_startup(const RankDigest& rank, TextLayout& layout) {
  if (rank.warmup.step_count == 0) return;
  Nanos startup = 0;
  for (const AttemptDigest& attempt : rank.attempts) startup += attempt.startup_ns.value_or(0);
  const Summary& warmup = rank.warmup;
  const auto main_phase = largest(warmup.timed.phases, 1);
  std::string text =
      fmt::format("{} before the first step, then {} in {}", format_duration(startup),
                  counted(warmup.step_count, "warm-up step"), format_duration(warmup.timed.ns));
  for (const auto& [name, ns] : main_phase) {
    text += fmt::format(" ({} {})", format_percent(warmup.timed.phases.share(name)), name);
  }
  if (rank.attempts.size() > 1) text += ", over all attempts";
  layout.paragraph("Start-up   ", text);
}

// A last evaluation and checkpoint belong to no step.
void write_wind_down(const RankDigest& rank, TextLayout& layout) {
  std::vector<std::string> parts;
  for (const NameId phase : {kEval, kCheckpoint}) {
    const std::string_view name = kBuiltinNames.at(phase);
    if (const auto ns =
            rank.latest().facts.number(fmt::format("{}{}", format::fact::kAfterSteps, name))) {
      parts.push_back(fmt::format("{} of {}", format_duration(*ns), name));
    }
  }
  if (parts.empty()) return;
  layout.paragraph("Wind-down  ", fmt::format("{} after the last step", fmt::join(parts, " and ")));
}

void write_speed(const Report& report, const RankDigest& rank, TextLayout& layout) {
  const Summary& summary = shown_summary(rank);
  if (!summary.step_time) return;
  const std::string whose = report.ranks.size() > 1 ? fmt::format(" of rank {}", rank.rank) : "";
  if (rank.is_traced && summary.step_count == 1) {
    return layout.paragraph(
        "Step time  ",
        fmt::format("{} in the one step{}", format_duration(summary.duration_ns), whose));
  }
  layout.paragraph(
      "Step time  ",
      fmt::format(
          "median {}, p99 {}, max {} over {}{}{}", format_duration(summary.step_time->median_ns),
          format_duration(summary.step_time->p99_ns), format_duration(summary.step_time->max_ns),
          counted(summary.timed.count,
                  &summary == &rank.steady && !rank.is_traced ? "steady step" : "step"),
          whose, summary.by_device() ? ", on the device" : ""));
  if (rank.is_traced) return;
  layout.paragraph("Rate       ", describe_rates(summary) + (whose.empty() ? "" : " on that rank"));
}

// Returns the rank whose windows they are: the leading one, if that has any.
const RankDigest& write_windows(const Report& report, const RankDigest& leading, std::size_t top,
                                TextLayout& layout) {
  const auto has_windows = [](const RankDigest& rank) { return !rank.windows.empty(); };
  const auto other = std::ranges::find_if(report.ranks, has_windows);
  const RankDigest& rank = has_windows(leading) || other == report.ranks.end() ? leading : *other;
  write_windows_text(rank, report.ranks.size() > 1 ? fmt::format(" of rank {}", rank.rank) : "",
                     top, layout);
  return rank;
}

void write_phases(const RankDigest& rank, std::size_t top, TextLayout& layout) {
  const Summary& summary = shown_summary(rank);
  // A trace without marks would show only that.
  if (summary.timed.phases.empty() ||
      (rank.is_traced && summary.phases.share(kBuiltinNames[kOther]) == 1))
    return;
  const TimedSteps& timed = summary.timed;
  const std::string time = summary.step_count > 0 ? "Per step" : "Total";
  // A second column has a device's phases as the host saw them, or what a trace's phases launched.
  const bool has_kernels = rank.is_traced && summary.device_phases.sum() > 0;
  const Totals<Nanos>& beside = has_kernels ? summary.device_phases : summary.phases;
  const bool has_both = has_kernels || summary.by_device();
  std::vector<Row> rows = {has_kernels           ? Row{"Phase", time, "Host", "Kernels", ""}
                           : summary.by_device() ? Row{"Phase", time, "Device", "Host", ""}
                                                 : Row{"Phase", time, "Share", ""}};
  const auto add = [&](const std::string& name, Nanos ns, double other_share) {
    const double share = fraction(ns, timed.ns);
    Row row = {name, format_duration(timed.per_step(ns)), format_percent(share)};
    if (has_both) row.push_back(format_percent(other_share));
    row.push_back(TextLayout::bar(share));
    rows.push_back(std::move(row));
  };
  const auto shown = largest(timed.phases, top);
  double other_rest = 1;
  for (const auto& [name, ns] : shown) {
    other_rest -= beside.share(name);
    add(TextLayout::shorten(name, kNameWidth), ns, beside.share(name));
  }
  if (const Nanos rest = timed.ns - shown.sum(); rest > 0)
    add(fmt::format("({} more)", timed.phases.size() - shown.size()), rest, other_rest);
  layout.blank_line();
  layout.table(std::move(rows), has_both ? "lrrrl" : "lrrl");
}

void write_warnings(const Report& report, std::size_t most, TextLayout& layout) {
  for (std::size_t i = 0; i < std::min(most, report.warnings.size()); ++i) {
    layout.paragraph("Warning    ", describe(report.warnings[i]));
  }
  if (report.warnings.size() > most) {
    layout.paragraph("           ",
                     fmt::format("and {} more; --json lists all", report.warnings.size() - most));
  }
}

void write_steps(const RankDigest& rank, const std::vector<Recording>& recordings,
                 TextLayout& layout) {
  const auto phases = largest(rank.all.timed.phases, kPhaseColumns + 2);
  std::vector<Row> rows = {{"Rank", "Attempt", "Step", "Time"}};
  for (const auto& entry : phases) rows[0].push_back(TextLayout::shorten(entry.first, 10));
  if (rank.all.by_device()) rows[0].emplace_back("Clock");
  for (const Recording& recording : recordings) {
    for (const Step& step : recording.steps) {
      Totals<Nanos> own;
      recording.for_each_timed_phase(
          step, [&](NameId name, Nanos ns) { own.add(recording.names[name], ns); });
      Row& row = rows.emplace_back(Row{std::to_string(rank.rank), std::to_string(recording.attempt),
                                       std::to_string(step.step), format_duration(own.sum())});
      for (const auto& entry : phases) {
        const Nanos ns = own.of(entry.first);
        row.push_back(ns > 0 ? format_duration(ns) : "-");
      }
      if (rank.all.by_device()) row.emplace_back(to_string(step.clock));
    }
  }
  layout.blank_line();
  layout.table(std::move(rows), "");
}

void write_sections(const Report& report, Extent extent, TextLayout& layout) {
  const auto [rows, depth, incidents, advised] = extent;
  constexpr std::size_t kWarningsShown = 3;
  const RankDigest& rank = leading_rank(report);
  write_verdict(report, advised, layout);
  layout.blank_line();
  write_run(report, layout);
  write_startup(rank, layout);
  write_restarts_text(report, layout);
  write_wind_down(rank, layout);
  write_speed(report, rank, layout);
  write_incidents_text(report, incidents, layout);
  write_recurring_text(rank, layout);
  write_memory_text(report, layout);
  const RankDigest& deep = write_windows(report, rank, rows, layout);
  if (deep.traces) write_device_text(*deep.traces, layout);
  write_warnings(report, rows == SIZE_MAX ? rows : kWarningsShown, layout);
  write_trainings_text(report, rows, layout);
  write_phases(rank, rows, layout);
  write_operators_text(deep, depth, layout);
  write_ranks_text(report, rows, layout);
}

}  // namespace

const RankDigest& leading_rank(const Report& report) {
  if (const RankDigest* suspect = report.suspect()) return *suspect;
  if (!report.findings.empty()) return report.rank(report.findings.front().worst_rank);
  if (const auto groups = group_incidents(report.incidents); !groups.empty())
    return report.rank(groups.front().incident->rank);
  return *std::ranges::max_element(report.ranks, {}, median_step);
}

std::string describe_rates(const Summary& summary) {
  std::vector<std::string> rates;
  for (const auto& [name, rate] : summary.rates()) {
    rates.push_back(fmt::format("{} {}/s", format_amount(rate), name));
  }
  return fmt::format("{}", fmt::join(rates, ", "));
}

void write_text_report(const Report& report, std::optional<std::size_t> top, TextLayout& layout) {
  if (top) {
    const std::size_t rows = *top == 0 ? SIZE_MAX : *top;
    return write_sections(report, {rows, rows, rows}, layout);
  }
  constexpr std::ptrdiff_t kScreenLines = 50;
  constexpr std::size_t kFewestRows = 3;
  const auto lines_with = [&](Extent extent) {
    return std::ranges::count(text_from([&](Output& output) {
                                TextLayout trial(output, layout.style());
                                write_sections(report, extent, trial);
                              }),
                              '\n');
  };
  Extent extent{.advised = report.findings.size()};
  while (extent.depth > kFewestRows && lines_with(extent) > kScreenLines) --extent.depth;
  while (extent.incidents > 1 && lines_with(extent) > kScreenLines) --extent.incidents;
  while (extent.advised > 2 && lines_with(extent) > kScreenLines) --extent.advised;
  write_sections(report, extent, layout);
}

void write_text_steps(const Report& report, TextLayout& layout) {
  for (const Report* training : report.trainings()) {
    for (std::size_t i = 0; i < training->recordings.size(); ++i)
      write_steps(training->ranks[i], training->recordings[i], layout);
  }
}

void write_text_summary(const Report& report, TextLayout& layout) {
  write_verdict(report, SIZE_MAX, layout);
  write_run(report, layout);
  write_speed(report, leading_rank(report), layout);
  write_incidents_text(report, kFewIncidents, layout);
  write_windows(report, leading_rank(report), kDefaultTop, layout);
  write_trainings_text(report, kDefaultTop, layout);
}

}  // namespace stepscope
