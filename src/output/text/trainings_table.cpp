#include "output/text/trainings_table.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/units.hpp"
#include "output/words/names.hpp"
#include "output/words/verdict.hpp"

namespace stepscope {
namespace {

TextLayout::Row training_row(const Report& training, bool is_shown) {
  constexpr std::size_t kVerdictWidth = 48;
  const RankDigest& rank = training.leading_rank();
  const int first = rank.attempts.front().attempt;
  const int last = rank.latest().attempt;
  const auto& time = shown_summary(rank).step_time;
  return {std::to_string(training.training),
          first == last ? std::to_string(first) : fmt::format("{}-{}", first, last),
          std::string(to_string(training.diagnosis.state)),
          format_count(rank.all.step_count),
          time ? format_duration(time->median_ns) : "-",
          is_shown ? "← this report" : shorten(describe_verdict(training).message, kVerdictWidth)};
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
  layout.table(table, "lllrrl");
  if (hidden > 0) layout.paragraph("", fmt::format("and {} before; --top 0 lists all.", hidden));
}

}  // namespace stepscope
