#include "output/text/status_report.hpp"

#include <fmt/format.h>

#include <map>

#include "analysis/report/verdict.hpp"
#include "base/arithmetic.hpp"
#include "base/units.hpp"
#include "output/json/json_report.hpp"
#include "output/text/incident_report.hpp"
#include "output/text/memory_report.hpp"
#include "output/text/rank_table.hpp"
#include "output/text/stack_text.hpp"
#include "output/text/text_report.hpp"

namespace stepscope {
namespace {

using Row = TextLayout::Row;

bool is_suspect(const Report& report, int rank) {
  return std::ranges::binary_search(report.diagnosis.suspects, rank);
}

// The one whose recent steps are shown.
const RankDigest& followed_rank(const Report& report) {
  return report.suspect() != nullptr ? *report.suspect() : report.ranks.front();
}

void write_recent(const Report& report, TextLayout& layout) {
  constexpr std::size_t kMostPhases = 6;
  constexpr std::size_t kLastIncidents = 3;
  const RankDigest& rank = followed_rank(report);
  const Summary& recent = rank.recent;
  if (recent.step_time) {
    layout.paragraph(
        "Rate       ",
        fmt::format("{}, in the last {}{}", describe_rates(recent),
                    counted(recent.timed.count, "step"),
                    report.ranks.size() > 1 ? fmt::format(" of rank {}", rank.rank) : ""));
    std::vector<std::string> phases;
    for (const auto& entry : largest(recent.timed.phases, kMostPhases)) {
      phases.push_back(fmt::format("{} {}", entry.first,
                                   format_percent(recent.timed.phases.share(entry.first))));
    }
    layout.paragraph("Phases     ", fmt::format("{} of a {} step", fmt::join(phases, ", "),
                                                format_duration(recent.step_time->mean_ns)));
  }
  write_memory_text(report, layout);
  std::vector<JobIncident> groups = group_incidents(report.incidents);
  std::ranges::stable_sort(groups, std::greater{},
                           [](const JobIncident& group) { return group.incident->step; });
  write_incident_lines(report, first_of(groups, kLastIncidents), "Incidents  ", layout);
}

std::string describe_phase(const RankDigest& rank) {
  if (rank.latest().state == State::kFinished) return "-";
  return TextLayout::shorten(vitals_of(rank).phase.value_or("-"), 24) +
         (waits_for_others(rank) ? ", waiting" : "");
}

// One line for ranks that do the same. Its time is the longest of theirs.
Row row_of(const Report& report, const RankSet& ranks) {
  const RankDigest& rank =
      *std::ranges::max(ranks, {}, [](const RankDigest* each) { return vitals_of(*each).idle_ns; });
  const AttemptDigest& attempt = rank.latest();
  const Vitals& vitals = vitals_of(rank);
  const std::string numbers = format_ranks(numbers_of(ranks));
  const bool alone = ranks.size() == 1;
  return {
      TextLayout::shorten(numbers.substr(numbers.find(' ') + 1), 20),
      alone ? TextLayout::shorten(attempt.facts.text(format::fact::kHost).value_or("?"), 16)
            : counted(std::ssize(ranks), "rank"),
      alone ? attempt.facts.text(format::fact::kPid).value_or("?") : "",
      std::string(to_string(attempt.state)),
      attempt.vitals ? std::to_string(vitals.step) : "-",
      describe_phase(rank),
      vitals.idle_ns && attempt.state != State::kFinished ? format_duration(*vitals.idle_ns) : "-",
      is_suspect(report, rank.rank) && report.ranks.size() > 1 ? "← suspect" : ""};
}

void write_ranks(const Report& report, std::size_t top, TextLayout& layout) {
  std::map<std::tuple<bool, State, std::int64_t, std::string, int>, RankSet> alike;
  for (const RankDigest& rank : report.ranks) {
    alike[{is_suspect(report, rank.rank), rank.latest().state, vitals_of(rank).step,
           describe_phase(rank), report.ranks.size() > top ? 0 : rank.rank}]
        .push_back(&rank);
  }
  std::vector<RankSet> groups;
  groups.reserve(alike.size());
  for (auto& [key, ranks] : alike) groups.push_back(std::move(ranks));
  std::ranges::stable_sort(groups, std::greater{}, [&](const RankSet& ranks) {
    return std::tuple(is_suspect(report, ranks.front()->rank), ranks.front()->latest().state,
                      ranks.size());
  });
  std::int64_t hidden = 0;
  for (; groups.size() > top; groups.pop_back()) hidden += std::ssize(groups.back());
  std::ranges::sort(groups, {}, [](const RankSet& ranks) { return ranks.front()->rank; });

  std::vector<Row> rows = {{"Rank", "Host", "Pid", "State", "Step", "Phase", "Still for", ""}};
  for (const RankSet& ranks : groups) rows.push_back(row_of(report, ranks));
  layout.blank_line();
  layout.table(std::move(rows), "llrlrlrl");
  if (hidden > 0)
    layout.paragraph("", fmt::format("and {}; --top 0 lists all.", counted(hidden, "more rank")));
}

void write_stall(const RankDigest& rank, TextLayout& layout) {
  const auto& stall = vitals_of(rank).stall;
  if (!stall || stall->stacks.empty()) return;
  layout.blank_line();
  layout.paragraph("",
                   fmt::format("Rank {}, after standing still for {}", rank.rank,
                               format_duration(stall->idle_ns)),
                   Tone::kStrong);
  for (const auto& [name, count] : first_of(stall->groups, 4)) {
    layout.paragraph("", fmt::format("Group {}: {} entered", name, counted(count, "collective")));
  }
  write_stacks(stall->stacks, layout);
}

void write_rank_status(JsonWriter& json, const RankDigest& rank) {
  const AttemptDigest& attempt = rank.latest();
  const Vitals& vitals = vitals_of(rank);
  const bool goes_on = attempt.vitals && attempt.state != State::kFinished;
  const Stall stall = vitals.stall.value_or(Stall{});
  json.key("rank").value(rank.rank);
  json.key("attempt").value(attempt.attempt);
  json.key("host").value(attempt.facts.text(format::fact::kHost));
  json.key("pid").value(attempt.facts.number(format::fact::kPid));
  json.key("state").value(to_string(attempt.state));
  json.key("step").value(attempt.vitals ? std::optional(vitals.step) : std::nullopt);
  json.key("phase").value(goes_on ? vitals.phase : std::nullopt);
  json.key("waiting").value(waits_for_others(rank));
  json.key("idle_ns").value(goes_on ? vitals.idle_ns : std::nullopt);
  json.key("heartbeat_age_ns")
      .value(attempt.vitals ? std::optional(vitals.heartbeat_age_ns) : std::nullopt);
  json.key("step_ns").value(vitals.pulse && vitals.pulse->pace_ns > 0
                                ? std::optional(vitals.pulse->pace_ns)
                                : std::nullopt);
  json.key("stack").values(stall.stacks);
  json.key("collectives").object([&] {
    for (const auto& [name, count] : stall.groups) json.key(name).value(count);
  });
  write_failure_json(json.key("failure"), attempt);
  json.key("memory");
  rank.memory.empty() ? json.value(std::nullopt) : write_memory_json(json, rank);
}

}  // namespace

void write_text_status(const Report& report, std::size_t top, TextLayout& layout) {
  const Diagnosis& diagnosis = report.diagnosis;
  layout.paragraph("Run        ", fmt::format("{} ({})", report.paths.front().string(),
                                              counted(std::ssize(report.ranks), "rank")));
  layout.paragraph("State      ", describe_state(report),
                   diagnosis.state > State::kRunning ? Tone::kBad : Tone::kGood);
  if (!report.missing_ranks.empty())
    layout.paragraph("Missing    ", format_ranks(report.missing_ranks) + " left no recording",
                     Tone::kBad);
  write_recent(report, layout);
  write_ranks(report, top, layout);

  // Before it counts as hung, a rank that stands still may already be worth a look.
  const auto has_stall = [](const RankDigest& rank) { return vitals_of(rank).stall.has_value(); };
  const auto telling = std::ranges::max_element(report.ranks, {}, [&](const RankDigest& rank) {
    return std::tuple(has_stall(rank), is_suspect(report, rank.rank), !waits_for_others(rank));
  });
  if (diagnosis.reason != Diagnosis::Reason::kEndedFirst || is_suspect(report, telling->rank))
    write_stall(*telling, layout);
  if (diagnosis.reason == Diagnosis::Reason::kAllWait && &*telling != &report.ranks.back())
    write_stall(report.ranks.back(), layout);
}

void write_json_status(const Report& report, bool on_one_line, Output& output) {
  JsonWriter json(output, on_one_line ? 0 : 4);
  json.object([&] {
    json.key("schema").value(kJsonSchema);
    write_diagnosis_json(json, report);
    json.key("missing_ranks").values(report.missing_ranks);
    json.key("ranks").array([&] {
      for (const RankDigest& rank : report.ranks)
        json.object([&] { write_rank_status(json, rank); });
    });
  });
}

}  // namespace stepscope
