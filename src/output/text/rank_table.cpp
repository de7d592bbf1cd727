#include "output/text/rank_table.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <functional>

#include "base/arithmetic.hpp"
#include "base/units.hpp"
#include "output/words/names.hpp"

namespace stepscope {
namespace {

// With too many for the screen: the suspects, then those that ended worst, then those that a
// finding names, then those that wait most for data, then the slowest.
std::vector<const RankDigest*> ranks_to_show(const Report& report, std::size_t top) {
  std::vector<const RankDigest*> ranks;
  ranks.reserve(report.ranks.size());
  for (const RankDigest& rank : report.ranks) ranks.push_back(&rank);
  if (ranks.size() <= top) return ranks;
  std::ranges::stable_sort(ranks, std::greater{}, [&](const RankDigest* rank) {
    const double data = shown_summary(*rank).timed.phases.share(kBuiltinNames[kData]);
    return std::tuple(std::ranges::binary_search(report.diagnosis.suspects, rank->rank),
                      rank->latest().state,
                      std::ranges::count(report.findings, rank->rank, &Finding::worst_rank),
                      data >= kFindingThreshold ? data : 0, median_step(*rank));
  });
  ranks.resize(top);
  std::ranges::sort(ranks, {}, &RankDigest::rank);
  return ranks;
}

struct RankColumn {
  std::string heading;
  std::function<std::string(const RankDigest&)> cell;
};

void add_device_columns(std::vector<RankColumn>& columns) {
  using D = DeviceFigures;
  for (const auto& [heading, figure] : {std::pair("Compute", &D::compute_ns),
                                        {"Communication", &D::communication_ns},
                                        {"Exposed", &D::exposed_communication_ns},
                                        {"Idle", &D::idle_ns}}) {
    columns.push_back({heading, [member = figure](const RankDigest& rank) -> std::string {
                         if (!rank.traces) return "-";
                         const auto& device = rank.traces->device;
                         if (!device) return "-";
                         return format_duration((*device).*member /
                                                std::max<std::int64_t>(rank.all.step_count, 1));
                       }});
  }
}

void add_phase_columns(const Report& report, std::vector<RankColumn>& columns) {
  Totals<Nanos> phases;
  for (const RankDigest& rank : report.ranks) {
    for (const auto& [name, ns] : shown_summary(rank).timed.phases) phases.add(name, ns);
  }
  for (const auto& entry : phases.largest(kPhaseColumns)) {
    columns.push_back({shorten(entry.first, 10), [phase = entry.first](const RankDigest& rank) {
                         const Summary& summary = shown_summary(rank);
                         return summary.timed.ns > 0
                                    ? format_percent(summary.timed.phases.share(phase))
                                    : "-";
                       }});
  }
}

bool names_hosts(const Report& report) {
  return report.ranks.front().latest().facts.contains(format::fact::kHost);
}

bool knows_states(const Report& report) { return report.diagnosis.state != State::kUnknown; }

std::vector<RankColumn> columns_of(const Report& report) {
  const auto step_time = [](Nanos StepTime::*figure) {
    return [figure](const RankDigest& rank) {
      const auto& time = shown_summary(rank).step_time;
      return time ? format_duration((*time).*figure) : "-";
    };
  };
  std::vector<RankColumn> columns = {
      {"Rank", [](const RankDigest& rank) { return std::to_string(rank.rank); }},
      {"Host", [](const RankDigest& rank) {
         return shorten(rank.latest().facts.text(format::fact::kHost).value_or("?"), 14);
       }}};
  if (!names_hosts(report)) columns.pop_back();
  if (knows_states(report)) {
    columns.push_back({"State", [](const RankDigest& rank) {
                         return std::string(to_string(rank.latest().state));
                       }});
  }
  columns.push_back(
      {"Steps", [](const RankDigest& rank) { return std::to_string(rank.all.step_count); }});
  columns.push_back({"Median", step_time(&StepTime::median_ns)});
  columns.push_back({"p99", step_time(&StepTime::p99_ns)});
  const RankDigest& first = report.ranks.front();
  if (!first.has_step_log && first.traces && first.traces->device) {
    add_device_columns(columns);
  } else {
    add_phase_columns(report, columns);
  }
  return columns;
}

}  // namespace

void write_ranks_text(const Report& report, std::size_t top, TextLayout& layout) {
  if (report.ranks.size() < 2) return;
  const auto shown = ranks_to_show(report, top);
  std::vector<TextLayout::Row> rows(1 + shown.size());
  for (const RankColumn& column : columns_of(report)) {
    rows[0].push_back(column.heading);
    for (std::size_t i = 0; i < shown.size(); ++i) rows[i + 1].push_back(column.cell(*shown[i]));
  }
  layout.blank_line();
  layout.table(
      rows, fmt::format("r{}{}", names_hosts(report) ? "l" : "", knows_states(report) ? "l" : ""));
  if (shown.size() == report.ranks.size()) return;
  layout.paragraph("",
                   fmt::format("and {}; --top 0 lists all.",
                               counted(std::ssize(report.ranks) - std::ssize(shown), "more rank")));
}

}  // namespace stepscope
