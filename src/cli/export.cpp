#include <fmt/format.h>

#include <algorithm>
#include <memory>

#include "base/log.hpp"
#include "base/output_file.hpp"
#include "base/units.hpp"
#include "capture/session/ranks.hpp"
#include "cli/commands.hpp"
#include "cli/progress_bar.hpp"
#include "output/export/csv_export.hpp"
#include "output/export/trace_export.hpp"
#include "output/words/warnings.hpp"
#include "stepscope/error.hpp"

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

void tell_shifts(const Report& report, std::span<const Nanos> shifts) {
  std::vector<int> moved;
  Nanos most = 0;
  for (std::size_t i = 0; i < shifts.size(); ++i) {
    if (shifts[i] != 0) moved.push_back(report.ranks[i].rank);
    most = std::max(most, std::abs(shifts[i]));
  }
  if (moved.empty()) return;
  tell(fmt::format("the clocks disagree: moved {} by up to {}, so that collectives end together",
                   format_ranks(moved), format_duration(most)));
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
  const std::vector<int> ranks =
      options.ranks.empty() ? std::vector<int>{} : parse_ranks(options.ranks);
  const Report report = analyse(find_sources({options.paths.begin(), options.paths.end()}),
                                Detail::kSteps, {.progress = ProgressBar("Reading").progress()},
                                {.ranks = ranks, .as_one_training = true});
  const std::int64_t steps = count_steps(report, range);
  if (steps == 0 && options.steps != ":") {
    throw Error(
        fmt::format("--steps: there is no step in {}. `stepscope report --per-step` "
                    "lists the steps.",
                    options.steps));
  }
  for (const Warning& warning : report.warnings) warn(describe(warning));
  std::vector<Nanos> shifts;
  const auto moved = write_file(options.file, [&](Output& output) {
    if (csv) return write_csv(report, range, output);
    shifts = write_chrome_trace(report, range, output, ProgressBar("Copying").progress());
  });
  tell_shifts(report, shifts);
  if (moved) tell(fmt::format("the earlier {} is now {}", options.file, moved->string()));
  tell(fmt::format("wrote {} of {} to {}{}", counted(steps, "step"),
                   counted(std::ssize(report.ranks), "rank"), options.file,
                   csv ? "" : "; open it at https://ui.perfetto.dev"));
}

}  // namespace

void add_export(CLI::App& app) {
  auto options = std::make_shared<ExportOptions>();
  CLI::App* command = app.add_subcommand(
      "export", "Export all ranks as one Chrome trace for Perfetto, or the steps as CSV");
  command->add_option("PATH", options->paths,
                      "A run, trace files or folders of traces (default: the latest run)");
  command->add_option("-o,--output", options->file, "The file to write: .json, .json.gz or .csv")
      ->type_name("FILE")
      ->required();
  command->add_option("--steps", options->steps, "Export only steps START to END-1")
      ->type_name("START:END");
  command->add_option("--ranks", options->ranks, "Export only these ranks, such as 0,3")
      ->type_name("LIST");
  command->footer("Example:\n  stepscope export runs/a -o trace.json.gz --steps 100:110");
  command->callback([options] { export_run(*options); });
}

}  // namespace stepscope::cli
