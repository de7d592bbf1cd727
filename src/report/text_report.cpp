#include "report/text_report.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <functional>

#include "analysis/verdict.hpp"
#include "base/units.hpp"
#include "report/depth_report.hpp"
#include "report/memory_report.hpp"

namespace stepscope {
namespace {

using Row = TextLayout::Row;

constexpr std::size_t kNameWidth = 24;
constexpr std::size_t kPhaseColumns = 5;

// The steady state, or the warm-up while that is all there is.
const Summary& shown_summary(const RankDigest& rank) {
  return rank.steady.step_count > 0 ? rank.steady : rank.all;
}

Nanos median_step(const RankDigest& rank) {
  return shown_summary(rank).step_time.value_or(StepTime{}).median_ns;
}

double cost_share(const RankDigest& rank, std::string_view phase) {
  return costed_phases(shown_summary(rank)).share(phase);
}

// The rank whose figures lead the report: the worst of the first finding, else the slowest.
const RankDigest& leading_rank(const Report& report) {
  if (report.findings.empty()) return *std::ranges::max_element(report.ranks, {}, median_step);
  const Finding& finding = report.findings.front();
  return *std::ranges::max_element(report.ranks, {}, [&](const RankDigest& rank) {
    return std::ranges::binary_search(finding.ranks, rank.rank) ? cost_share(rank, finding.phase)
                                                                : -1;
  });
}

// The `count` largest, in their own order.
Totals<Nanos> largest(Totals<Nanos> totals, std::size_t count) {
  using Entry = Totals<Nanos>::value_type;
  while (totals.size() > count) totals.erase(std::ranges::min_element(totals, {}, &Entry::second));
  return totals;
}

void write_verdict(const Report& report, TextLayout& layout) {
  const bool healthy = report.verdict == kNothingStandsOut;
  layout.paragraph("", report.verdict, healthy ? Tone::kGood : Tone::kBad);
  if (!report.remedy.empty()) layout.paragraph("  → ", report.remedy);
  for (const Finding& finding : report.findings) {
    if (finding.message != report.verdict) layout.paragraph("", finding.message, Tone::kBad);
    layout.paragraph("  → ", finding.advice);
  }
  for (const std::string& hint : report.hints) layout.paragraph("  → ", hint);
}

void write_run(const Report& report, TextLayout& layout) {
  std::vector<std::string> paths(report.paths.begin(), report.paths.end());
  std::size_t attempts = 0;
  for (const RankDigest& rank : report.ranks) attempts = std::max(attempts, rank.attempts.size());
  std::string scale = counted(leading_rank(report).all.step_count, "step");
  if (report.ranks.size() > 1) scale += ", " + counted(std::ssize(report.ranks), "rank");
  if (attempts > 1) scale += fmt::format(", {} attempts", attempts);
  layout.paragraph("Run        ", fmt::format("{} ({})", fmt::join(paths, ", "), scale));
  const bool ended_well = std::ranges::none_of(
      report.ranks, [](const RankDigest& rank) { return rank.latest().failure.has_value(); });
  layout.paragraph("State      ", describe_state(report), ended_well ? Tone::kPlain : Tone::kBad);
  if (!report.missing_ranks.empty()) {
    layout.paragraph("Missing    ", format_ranks(report.missing_ranks) + " left no recording",
                     Tone::kBad);
  }
}

void write_startup(const RankDigest& rank, TextLayout& layout) {
  if (rank.warmup.step_count == 0) return;
  Nanos startup = 0;
  for (const AttemptDigest& attempt : rank.attempts) startup += attempt.startup_ns.value_or(0);
  const Summary& warmup = rank.warmup;
  const auto main_phase = largest(warmup.phases, 1);
  std::string text =
      fmt::format("{} before the first step, then {} in {}", format_duration(startup),
                  counted(warmup.step_count, "warm-up step"), format_duration(warmup.duration_ns));
  for (const auto& [name, ns] : main_phase) {
    text += fmt::format(" ({} {})", format_percent(warmup.phases.share(name)), name);
  }
  if (rank.attempts.size() > 1) text += ", over all attempts";
  layout.paragraph("Start-up   ", text);
}

void write_speed(const Report& report, const RankDigest& rank, TextLayout& layout) {
  const Summary& summary = shown_summary(rank);
  if (!summary.step_time) return;
  const std::string whose = report.ranks.size() > 1 ? fmt::format(" of rank {}", rank.rank) : "";
  layout.paragraph(
      "Step time  ",
      fmt::format(
          "median {}, p99 {}, max {} over {}{}", format_duration(summary.step_time->median_ns),
          format_duration(summary.step_time->p99_ns), format_duration(summary.step_time->max_ns),
          counted(summary.step_count, &summary == &rank.steady ? "steady step" : "step"), whose));
  std::vector<std::string> rates;
  for (const auto& [name, rate] : summary.rates()) {
    rates.push_back(fmt::format("{} {}/s", format_amount(rate), name));
  }
  layout.paragraph("Rate       ", fmt::format("{}{}", fmt::join(rates, ", "),
                                              whose.empty() ? "" : " on that rank"));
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

void write_phases(const Summary& summary, std::size_t top, TextLayout& layout) {
  if (summary.phases.empty()) return;
  const bool device = summary.device_phases.sum() > 0;
  std::vector<Row> rows = {device ? Row{"Phase", "Per step", "Host", "Device", ""}
                                  : Row{"Phase", "Per step", "Share", ""}};
  const auto add = [&](const std::string& name, Nanos host_ns, double host, double on_device) {
    Row row = {name, format_duration(host_ns / summary.step_count), format_percent(host)};
    if (device) row.push_back(format_percent(on_device));
    row.push_back(TextLayout::bar(device ? on_device : host));
    rows.push_back(std::move(row));
  };
  const auto shown = largest(summary.phases, top);
  double device_rest = 1;
  for (const auto& [name, ns] : shown) {
    device_rest -= summary.device_phases.share(name);
    add(TextLayout::shorten(name, kNameWidth), ns, summary.phases.share(name),
        summary.device_phases.share(name));
  }
  if (const Nanos rest = summary.duration_ns - shown.sum(); rest > 0) {
    add(fmt::format("({} more)", summary.phases.size() - shown.size()), rest,
        static_cast<double>(rest) / static_cast<double>(summary.duration_ns), device_rest);
  }
  layout.blank_line();
  layout.table(std::move(rows), device ? "lrrrl" : "lrrl");
}

// With too many ranks for the screen: those that ended worst, then those that wait most for data.
std::vector<const RankDigest*> ranks_to_show(const Report& report, std::size_t top) {
  std::vector<const RankDigest*> ranks;
  ranks.reserve(report.ranks.size());
  for (const RankDigest& rank : report.ranks) ranks.push_back(&rank);
  if (ranks.size() <= top) return ranks;
  std::ranges::stable_sort(ranks, std::greater{}, [](const RankDigest* rank) {
    return std::pair(rank->latest().state, cost_share(*rank, kBuiltinNames[kData]));
  });
  ranks.resize(top);
  std::ranges::sort(ranks, {}, &RankDigest::rank);
  return ranks;
}

void write_ranks(const Report& report, std::size_t top, TextLayout& layout) {
  if (report.ranks.size() < 2) return;
  Totals<Nanos> phases;
  for (const RankDigest& rank : report.ranks) {
    for (const auto& [name, ns] : shown_summary(rank).phases) phases.add(name, ns);
  }
  phases = largest(phases, kPhaseColumns);
  std::vector<Row> rows = {{"Rank", "Host", "State", "Steps", "Median", "p99"}};
  for (const auto& entry : phases) rows[0].push_back(TextLayout::shorten(entry.first, 10));
  const auto shown = ranks_to_show(report, top);
  for (const RankDigest* rank : shown) {
    const auto& time = shown_summary(*rank).step_time;
    Row row = {
        std::to_string(rank->rank),
        TextLayout::shorten(rank->latest().facts.text(format::fact::kHost).value_or("?"), 14),
        std::string(to_string(rank->latest().state)),
        std::to_string(rank->all.step_count),
        time ? format_duration(time->median_ns) : "-",
        time ? format_duration(time->p99_ns) : "-"};
    for (const auto& entry : phases) {
      row.push_back(time ? format_percent(cost_share(*rank, entry.first)) : "-");
    }
    rows.push_back(std::move(row));
  }
  layout.blank_line();
  layout.table(std::move(rows), "rll");
  if (shown.size() < report.ranks.size()) {
    layout.paragraph(
        "", fmt::format("{} wait less for input; --top 0 lists all.",
                        counted(std::ssize(report.ranks) - std::ssize(shown), "more rank")));
  }
}

void write_warnings(const Report& report, std::size_t most, TextLayout& layout) {
  for (std::size_t i = 0; i < std::min(most, report.warnings.size()); ++i) {
    layout.paragraph("Warning    ", report.warnings[i]);
  }
  if (report.warnings.size() > most) {
    layout.paragraph("           ",
                     fmt::format("and {} more; --json lists all", report.warnings.size() - most));
  }
}

void write_steps(const RankDigest& rank, const std::vector<Recording>& recordings,
                 TextLayout& layout) {
  const auto phases = largest(rank.all.phases, kPhaseColumns + 2);
  std::vector<Row> rows = {{"Rank", "Attempt", "Step", "Time"}};
  for (const auto& entry : phases) rows[0].push_back(TextLayout::shorten(entry.first, 10));
  for (const Recording& recording : recordings) {
    for (const Step& step : recording.steps) {
      Totals<Nanos> own;
      for (const auto time : recording.phases_of(step)) {
        own.add(recording.names[time.name()], time.ns());
      }
      Row& row =
          rows.emplace_back(Row{std::to_string(rank.rank), std::to_string(recording.attempt),
                                std::to_string(step.step), format_duration(step.duration_ns)});
      for (const auto& entry : phases) {
        const Nanos ns = own.of(entry.first);
        row.push_back(ns > 0 ? format_duration(ns) : "-");
      }
    }
  }
  layout.blank_line();
  layout.table(std::move(rows), "");
}

}  // namespace

void write_text_report(const Report& report, std::size_t top, TextLayout& layout) {
  constexpr std::size_t kWarningsShown = 3;
  const std::size_t rows = top == 0 ? SIZE_MAX : top;
  const RankDigest& rank = leading_rank(report);
  write_verdict(report, layout);
  layout.blank_line();
  write_run(report, layout);
  write_startup(rank, layout);
  write_speed(report, rank, layout);
  write_memory_text(report, layout);
  const RankDigest& deep = write_windows(report, rank, rows, layout);
  write_warnings(report, top == 0 ? SIZE_MAX : kWarningsShown, layout);
  write_phases(shown_summary(rank), rows, layout);
  write_operators_text(deep, rows, layout);
  write_ranks(report, rows, layout);
}

void write_text_steps(const Report& report, TextLayout& layout) {
  for (std::size_t i = 0; i < report.recordings.size(); ++i) {
    write_steps(report.ranks[i], report.recordings[i], layout);
  }
}

void write_text_summary(const Report& report, TextLayout& layout) {
  write_verdict(report, layout);
  write_run(report, layout);
  write_speed(report, leading_rank(report), layout);
  write_windows(report, leading_rank(report), kDefaultTop, layout);
}

}  // namespace stepscope
