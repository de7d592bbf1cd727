#include "output/text/trainings_report.hpp"

#include <fmt/format.h>

#include "base/units.hpp"
#include "output/json/json_report.hpp"
#include "output/text/text_report.hpp"

namespace stepscope {
namespace {

TextLayout::Row training_row(const Report& training, bool is_shown) {
  constexpr std::size_t kVerdictWidth = 48;
  const RankDigest& rank = leading_rank(training);
  const int first = rank.attempts.front().attempt;
  const int last = rank.latest().attempt;
  const auto& time = shown_summary(rank).step_time;
  return {std::to_string(training.training),
          first == last ? std::to_string(first) : fmt::format("{}-{}", first, last),
          std::string(to_string(training.diagnosis.state)),
          format_count(rank.all.step_count),
          time ? format_duration(time->median_ns) : "-",
          is_shown ? "← this report" : TextLayout::shorten(training.verdict, kVerdictWidth)};
}

void write_training_json(JsonWriter& json, const Report& training) {
  const RankDigest& leading = leading_rank(training);
  json.key("training").value(training.training);
  json.key("ranks").array([&] {
    for (const RankDigest& rank : training.ranks) json.value(rank.rank);
  });
  json.key("state").value(
      training.is_traced() ? std::nullopt : std::optional(to_string(training.diagnosis.state)));
  json.key("step_count").value(leading.all.step_count);
  const auto& time = shown_summary(leading).step_time;
  json.key("median_ns").value(time ? std::optional(time->median_ns) : std::nullopt);
  json.key("verdict").value(training.verdict);
  json.key("findings").array([&] {
    for (const Finding& finding : training.findings)
      json.object([&] { write_finding_json(json, finding); });
  });
}

}  // namespace

void write_trainings_text(const Report& report, std::size_t rows, TextLayout& layout) {
  if (report.others.empty()) return;
  const std::vector<const Report*> trainings = report.trainings();
  const std::size_t hidden = trainings.size() - std::min(rows, trainings.size());
  std::vector<TextLayout::Row> table = {
      {"Training", "Attempts", "State", "Steps", "Median", "Verdict"}};
  for (const Report* training : std::span(trainings).subspan(hidden))
    table.push_back(training_row(*training, training == &report));
  layout.blank_line();
  layout.table(std::move(table), "lllrrl");
  if (hidden > 0) layout.paragraph("", fmt::format("and {} before; --top 0 lists all.", hidden));
}

void write_trainings_json(JsonWriter& json, const Report& report) {
  json.array([&] {
    for (const Report* training : report.trainings())
      json.object([&] { write_training_json(json, *training); });
  });
}

}  // namespace stepscope
