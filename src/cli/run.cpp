#include <fmt/format.h>

#include <cstdlib>
#include <memory>

#include "base/log.hpp"
#include "base/step_range.hpp"
#include "base/text.hpp"
#include "capture/record/attempt_dir.hpp"
#include "capture/session/launches.hpp"
#include "capture/session/placement.hpp"
#include "capture/session/ranks.hpp"
#include "capture/session/run_dir.hpp"
#include "capture/windows/schedule.hpp"
#include "cli/child.hpp"
#include "cli/commands.hpp"
#include "cli/endings.hpp"
#include "cli/launch_notes.hpp"
#include "cli/python_package.hpp"
#include "cli/terminal.hpp"
#include "format/layout.hpp"
#include "output/text/text_report.hpp"
#include "stepscope/error.hpp"

namespace stepscope::cli {
namespace {

struct LaunchOptions {
  std::string dir;
  std::string step_on = "optimizer";
  std::int64_t first_step = 0;
  std::string schedule;  // or the range of steps
  std::string ranks;
  std::string tensorboard;
  bool no_auto_capture = false;
  std::vector<std::string> command;
};

void set_variable(const char* name, const std::string& value) { ::setenv(name, value.c_str(), 1); }

void prepare_environment(const LaunchOptions& options, const fs::path& dir, const fs::path& notes) {
  // The launchers of one srun or torchrun have agreed on their directory already.
  const bool is_ours_alone = options.dir.empty() && !environment(variable::kDir) &&
                             placement_from_environment().world_size <= 1;
  set_variable(variable::kMeet, is_ours_alone ? "1" : "0");
  set_variable(variable::kDir, dir);
  set_variable(variable::kLaunch, notes);
  set_variable(variable::kStepOn, options.step_on);
  set_variable(variable::kFirstStep, std::to_string(options.first_step));
  set_variable(variable::kSchedule, options.schedule);
  set_variable(variable::kRanks, options.ranks);
  set_variable(variable::kTensorBoard,
               options.tensorboard.empty() ? "" : absolute_path(options.tensorboard).string());
  if (options.no_auto_capture) set_variable(variable::kAutoCapture, "0");
  if (const auto startup = find_startup_dir()) {
    const auto own = environment("PYTHONPATH");
    set_variable("PYTHONPATH", startup->string() + (own ? ":" + *own : ""));
  }
}

std::size_t count_attempts(const fs::path& run_dir) {
  std::size_t count = 0;
  for (const auto& rank : format::list_numbered(run_dir, format::kRankPrefix)) {
    count += format::list_numbered(rank.path, format::kAttemptPrefix).size();
  }
  return count;
}

fs::path as_typed(const fs::path& dir) {
  std::error_code error;
  const fs::path relative = dir.lexically_relative(fs::current_path(error));
  const bool below = !relative.empty() && *relative.begin() != "..";
  return below && !relative.string().starts_with('-') ? relative : dir;
}

void print_summary(const fs::path& dir) {
  const fs::path shown = as_typed(dir);
  Output output = output_to(stderr);
  TextLayout layout(output, style_of(stderr));
  const Report report = analyse(find_sources({shown}), Detail::kDigests);
  layout.blank_line();
  write_text_summary(report, layout);
  output.print("More       stepscope report {}\n", printable(shell_word(shown.string())));
  output.flush();
}

// Unless something has been put there.
void remove_unused_run(const fs::path& dir) {
  if (list_folder(dir).size() != 1) return;
  std::error_code ignored;
  fs::remove(dir / format::kMarkerFile, ignored);
  fs::remove(dir, ignored);
}

// Returns the command's wait status.
int launch(const LaunchOptions& options) {
  if (environment_flag(variable::kDisable)) become(options.command);
  // An outer `stepscope run` is not what -o means.
  ::unsetenv(variable::kLaunch);
  const fs::path dir = choose_run_dir(options.dir, false);
  std::optional<LaunchNotes> notes;
  try {
    create_run_dir(dir);
    notes.emplace(dir);
  } catch (const Error& error) {
    warn(fmt::format("{}. Nothing is recorded. Name a writable directory with -o.", error.what()));
    set_variable(variable::kDisable, "1");
    become(options.command);
  }
  prepare_environment(options, dir, notes->dir());
  const std::size_t attempts_before = count_attempts(dir);

  const Nanos started = wall_ns();
  const EndedChild child = run_child(options.command);
  const int status = child.wait_status;
  const auto agreed = agreed_run(dir, notes->dir());
  const fs::path run = agreed.value_or(dir);
  if (agreed) end_meetings(run);
  note_endings(run, child, *notes, started);
  const bool recorded = count_attempts(run) > (run == dir ? attempts_before : 0);
  const std::string why_not = recorded ? "" : notes->why_nothing_was_recorded(status != 0);
  notes.reset();
  if (run != dir) remove_unused_run(dir);

  // Inside torchrun or srun every rank has a launcher, and one summary is enough.
  if (placement_from_environment().rank.value_or(0) != 0) return status;
  try {
    if (recorded) {
      print_summary(run);
    } else if (!failed_to_start(status)) {
      tell(fmt::format("nothing was recorded{}: {}",
                       status == 0 ? "" : " before the command failed", why_not));
    }
  } catch (const std::exception& error) {
    tell(error.what());
  }
  return status;
}

}  // namespace

std::vector<std::string> take_command(std::vector<std::string>& arguments) {
  if (arguments.empty() || arguments[0] != "run") return {};
  const auto takes_next = [](const std::string& option) {
    return option == "-o" ||
           (option.starts_with("--") && option != "--help" && option != "--no-auto-capture" &&
            option.find('=') == std::string::npos);
  };
  auto word = arguments.begin() + 1;
  while (word != arguments.end() && word->starts_with('-') && *word != "--") {
    word += takes_next(*word) && word + 1 != arguments.end() ? 2 : 1;
  }
  std::vector command(word != arguments.end() && *word == "--" ? word + 1 : word, arguments.end());
  arguments.erase(word, arguments.end());
  return command;
}

void add_run(CLI::App& app, std::vector<std::string> command_words) {
  auto options = std::make_shared<LaunchOptions>();
  options->command = std::move(command_words);
  CLI::App* command = app.add_subcommand("run", "Run a command and record its training steps");
  command
      ->add_option("-o,--output", options->dir,
                   "Record into DIR (default: a new folder in stepscope-runs/)")
      ->type_name("DIR");
  command
      ->add_option(
          "--step-on", options->step_on,
          "What ends a step: optimizer (default), batch, or call, which means stepscope.step()")
      ->type_name("WHAT")
      ->check(CLI::IsMember(std::vector<std::string>(kStepOnChoices.begin(), kStepOnChoices.end()))
                  .description(""));
  command
      ->add_option("--first-step", options->first_step,
                   "Number the steps from N, for a resumed job (default 0)")
      ->type_name("N")
      ->check(CLI::Range(std::int64_t{0}, std::int64_t{1} << 62).description(""));
  CLI::Option* schedule =
      command
          ->add_option("--schedule", options->schedule,
                       "Profile operators on a schedule, such as wait=2,warmup=1,active=3,repeat=5")
          ->type_name("CYCLES");
  CLI::Option* steps =
      command->add_option("--steps", options->schedule, "Profile operators in steps START to END-1")
          ->type_name("START:END")
          ->excludes(schedule);
  CLI::Option* ranks = command
                           ->add_option("--ranks", options->ranks,
                                        "Profile operators only on these ranks, such as 0,3")
                           ->type_name("LIST");
  command
      ->add_option("--tensorboard", options->tensorboard,
                   "Write timings, memory and metrics to DIR for TensorBoard")
      ->type_name("DIR");
  command->add_flag("--no-auto-capture", options->no_auto_capture,
                    "Do not profile operators automatically after repeated slow steps");
  command->add_option("COMMAND", "The training command and its arguments")->type_name("...");
  command->footer(
      "Examples:\n  stepscope run python train.py --epochs 3\n"
      "  stepscope run --steps 10:13 python train.py\n"
      "  stepscope run -o runs/a torchrun --nproc-per-node 8 train.py");
  command->callback([options, schedule, steps, ranks] {
    if (options->command.empty()) throw CLI::RequiredError("A COMMAND to run");
    for (const std::string& folder : {options->dir, options->tensorboard}) {
      if ((folder != "python" && folder != "python3") || !options->command[0].ends_with(".py"))
        continue;
      throw Error(fmt::format(
          "\"{}\" was taken for a directory. Put one after -o or --tensorboard.", folder));
    }
    if (*steps) parse_steps(options->schedule);
    if (*steps || *schedule) parse_schedule(options->schedule);
    if (options->ranks == "all") {
      options->ranks.clear();
    } else if (*ranks) {
      parse_ranks(options->ranks);
    }
    if (*ranks && options->schedule.empty()) {
      throw Error(
          "--ranks says where operators are recorded, so it needs --schedule or --steps. "
          "Steps and phases are recorded on all ranks.");
    }
    exit_like(launch(*options));
  });
}

}  // namespace stepscope::cli
