#include "output/words/diff.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "base/arithmetic.hpp"
#include "base/units.hpp"
#include "output/words/job_state.hpp"
#include "output/words/names.hpp"
#include "output/words/warnings.hpp"

namespace stepscope {
namespace {

void add_failures(char side, const std::vector<Report>& failures, std::int64_t runs, Lines& lines) {
  constexpr std::size_t kMostShown = 3;
  for (const Report& run : first_of(failures, kMostShown)) {
    const std::string which = runs > 1 ? fmt::format(" ({})", run.paths.front().string()) : "";
    lines.add("", fmt::format("{}{} did not finish: {}.", side, which, describe_state(run)),
              Tone::kBad);
  }
  if (failures.size() <= kMostShown) return;
  lines.add("", fmt::format("Nor did {} more of {}.", failures.size() - kMostShown, side),
            Tone::kBad);
}

}  // namespace

std::string format_change(double change) { return fmt::format("{:+.0f}%", 100 * change); }
std::string format_time(double ns) { return format_duration(std::llround(ns)); }

std::string one_unit(const Diff& diff) {
  return diff.unit.ends_with('s') ? diff.unit.substr(0, diff.unit.size() - 1) : diff.unit;
}

Lines describe_outcome(const Diff& diff) {
  // Failures come first: the steps that a run did before it died say little about it.
  Lines lines;
  add_failures('B', diff.failures.b, diff.runs.b, lines);
  add_failures('A', diff.failures.a, diff.runs.a, lines);
  constexpr std::array kWords = {"Same", "Slower", "Faster", "Inconclusive"};
  const TimeChange& time = diff.step_time;
  const bool is_good =
      !diff.has_failure() && (time.verdict == Verdict::kSame || time.verdict == Verdict::kFaster);
  const std::string word =
      diff.has_failure() ? fmt::format("In the steps that were done, {}", to_string(time.verdict))
                         : kWords.at(static_cast<std::size_t>(time.verdict));
  lines.add(
      "",
      fmt::format("{}: {} → {} per {}, {} (with noise, {} to {}).", word, format_time(time.a_ns),
                  format_time(time.b_ns), one_unit(diff), format_change(time.change),
                  format_change(time.low), format_change(time.high)),
      is_good ? Tone::kGood : Tone::kBad);
  return lines;
}

std::string_view advise_on_diff(const Diff& diff) {
  if (diff.step_time.verdict != Verdict::kInconclusive) return {};
  return std::min(diff.runs.a, diff.runs.b) >= 3
             ? "Noise could hide a change. Record more runs, or use a quieter machine."
             : "Noise could hide a change. Record each side three times or more, in turns, into a "
               "folder each, and compare the folders.";
}

std::vector<std::string> describe_warnings(const Diff& diff) {
  std::vector<std::string> texts;
  texts.reserve(diff.warnings.size() + 1);
  for (const Warning& warning : diff.warnings) texts.push_back(describe(warning));
  if (const auto& waits = diff.core_wait_shares) {
    texts.push_back(
        fmt::format("the machine was busy: training waited for a free core for {} of the time in "
                    "A, and {} in B",
                    format_percent(waits->a), format_percent(waits->b)));
  }
  return texts;
}

Lines describe_sides(const Diff& diff) {
  Lines lines;
  const auto side = [&](std::string_view label, const std::string& path, std::int64_t runs,
                        std::int64_t steps) {
    lines.add(label, fmt::format("{} ({}{})", path, counted(steps, "step"),
                                 runs > 1 ? fmt::format(" in {} runs", runs) : ""));
  };
  side("A", diff.paths.a, diff.runs.a, diff.steps.a);
  side("B", diff.paths.b, diff.runs.b, diff.steps.b);
  std::string_view label = "Set-up";
  if (diff.setup_changes.empty()) lines.add(label, "no known difference");
  const auto shown = [](const std::optional<std::string>& value) {
    return shorten(value.value_or("unknown"), 60);
  };
  for (const auto& [name, value] : diff.setup_changes) {
    lines.add(std::exchange(label, kContinued),
              fmt::format("{}: {} → {}", name, shown(value.a), shown(value.b)));
  }
  for (const std::string& warning : describe_warnings(diff)) lines.add("Warning", warning);
  return lines;
}

}  // namespace stepscope
