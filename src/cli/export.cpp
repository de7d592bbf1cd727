#include "report/export.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <memory>

#include "base/log.hpp"
#include "base/units.hpp"
#include "cli/commands.hpp"
#include "run/ranks.hpp"
#include "stepscope/error.hpp"
#include "trace/output_file.hpp"

namespace stepscope::cli {
namespace {

struct ExportOptions {
  std::vector<std::string> paths;
  std::string file;
  std::string steps = ":";
  std::string ranks;
};

bool is_csv(const fs::path& file) {
  const fs::path plain = file.extension() == ".gz" ? file.stem() : file;
  const std::string extension = CLI::detail::to_lower(plain.extension());
  if (extension == ".csv" || extension == ".json") return extension == ".csv";
  throw Error(fmt::format(
      "cannot tell what to write to {}. End the name in .json or .json.gz for a Chrome trace, or "
      "in .csv for a table of steps.",
      file.string()));
}

void keep_ranks(Sources& sources, const std::vector<int>& wanted) {
  std::vector<int> absent = wanted;
  std::erase_if(sources.ranks, [&](const format::NumberedPath& rank) {
    return std::erase(absent, rank.number) == 0;
  });
  if (!absent.empty()) {
    throw Error(fmt::format("--ranks: the run has no recording of {}", format_ranks(absent)));
  }
}

std::int64_t count_steps(const Report& report, StepRange range) {
  std::int64_t count = 0;
  for (const auto& recordings : report.recordings) {
    for (const Recording& recording : recordings) {
      count += std::ranges::count_if(recording.steps,
                                     [&](const Step& step) { return range.contains(step.step); });
    }
  }
  return count;
}

void export_run(const ExportOptions& options) {
  const bool csv = is_csv(options.file);
  const StepRange range = parse_steps(options.steps);
  Sources sources = find_sources({options.paths.begin(), options.paths.end()});
  if (!options.ranks.empty()) keep_ranks(sources, parse_ranks(options.ranks));
  const Report report = analyse(sources, csv ? Detail::kSteps : Detail::kSpans);
  const std::int64_t steps = count_steps(report, range);
  if (steps == 0 && options.steps != ":") {
    throw Error(
        fmt::format("--steps: the run has no step in {}. `stepscope report --per-step` "
                    "lists those that it has.",
                    options.steps));
  }
  for (const std::string& warning : report.warnings) warn(warning);
  const auto moved = write_file(options.file, [&](Output& output) {
    csv ? write_csv(report, range, output) : write_chrome_trace(report, range, output);
  });
  if (moved) tell(fmt::format("the earlier {} is now {}", options.file, moved->string()));
  tell(fmt::format("wrote {} of {} to {}{}", counted(steps, "step"),
                   counted(std::ssize(report.ranks), "rank"), options.file,
                   csv ? "" : "; open it at https://ui.perfetto.dev"));
}

}  // namespace

void add_export(CLI::App& app) {
  auto options = std::make_shared<ExportOptions>();
  CLI::App* command = app.add_subcommand("export", "Write a run as a Chrome trace or as CSV");
  command->add_option("PATH", options->paths, "A run directory (default: the latest run)");
  command->add_option("-o,--output", options->file, "A .json, .json.gz or .csv file")
      ->type_name("FILE")
      ->required();
  command->add_option("--steps", options->steps, "Only the steps from START to END-1")
      ->type_name("START:END");
  command->add_option("--ranks", options->ranks, "Only these ranks, as in 0,3")->type_name("LIST");
  command->footer("Example:\n  stepscope export runs/a -o trace.json.gz --steps 100:110");
  command->callback([options] { export_run(*options); });
}

}  // namespace stepscope::cli
