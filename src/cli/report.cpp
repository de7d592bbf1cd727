#include <memory>

#include "cli/commands.hpp"
#include "cli/terminal.hpp"
#include "report/json_report.hpp"
#include "report/text_report.hpp"

namespace stepscope::cli {
namespace {

struct ReportOptions {
  std::vector<std::string> paths;
  bool json = false;
  bool per_step = false;
  int top = kDefaultTop;
};

void report(const ReportOptions& options) {
  const Report report = analyse(find_sources({options.paths.begin(), options.paths.end()}),
                                options.per_step ? Detail::kSteps : Detail::kDigests);
  Output output = output_to(stdout);
  if (options.json) {
    write_json_report(report, options.per_step, static_cast<std::size_t>(options.top), output);
  } else {
    TextLayout layout(output, style_of(stdout));
    write_text_report(report, static_cast<std::size_t>(options.top), layout);
    if (options.per_step) write_text_steps(report, layout);
  }
  output.flush();
}

}  // namespace

void add_report(CLI::App& app) {
  auto options = std::make_shared<ReportOptions>();
  CLI::App* command = app.add_subcommand("report", "Say where a run's time went, and what to fix");
  command->add_option("PATH", options->paths, "A run directory (default: the latest run)");
  command->add_flag("--json", options->json, "Print JSON");
  command->add_flag("--per-step", options->per_step, "List every step");
  command->add_option("--top", options->top, "Rows in a list (default 10, 0 for all)")
      ->type_name("N")
      ->check(CLI::Range(0, 1 << 30).description(""));
  command->footer("Example:\n  stepscope report runs/a --json --per-step");
  command->callback([options] { report(*options); });
}

}  // namespace stepscope::cli
