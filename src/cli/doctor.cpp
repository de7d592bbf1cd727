#include <fmt/format.h>
#include <unistd.h>

#include <cstdio>
#include <functional>
#include <utility>

#include "base/text.hpp"
#include "capture/record/mapped_file.hpp"
#include "capture/record/step_log.hpp"
#include "capture/session/placement.hpp"
#include "capture/session/run_dir.hpp"
#include "cli/commands.hpp"
#include "cli/python_package.hpp"
#include "cli/terminal.hpp"
#include "format/layout.hpp"

namespace stepscope::cli {
namespace {

// `status` is "ok", "note" or "FIX"; for a device, "ok", "skip" or "FAIL".
void show(TextLayout& layout, std::string_view status, std::string_view text) {
  const bool bad = status == "FIX" || status == "FAIL";
  layout.paragraph(fmt::format("{:6}", status), text, bad ? Tone::kBad : Tone::kPlain);
}

// Tries what a recorder does, in the nearest folder that exists, and leaves nothing behind.
void check_storage(TextLayout& layout) {
  const fs::path target = environment(variable::kDir).value_or(std::string(format::kDefaultParent));
  fs::path folder = fs::absolute(target);
  while (!path_exists(folder) && folder.has_relative_path()) folder = folder.parent_path();
  const fs::path probe = folder / fmt::format(".stepscope-doctor-{}", ::getpid());
  try {
    const MappedFile file(probe, StepLog::kSegmentBytes, storage_for(folder));
    ::unlink(probe.c_str());
    show(layout, "ok",
         fmt::format("Runs can be written to {}, {}.", target.string(),
                     file.mirrored() ? "through a background copy: SIGKILL can lose the last second"
                                     : "where every finished step survives SIGKILL"));
  } catch (const std::exception& error) {
    show(layout, "FIX",
         fmt::format("Runs cannot be written to {} ({}). Use `stepscope run -o DIR` or set "
                     "STEPSCOPE_DIR.",
                     target.string(), error.what()));
  }
}

void check_launcher(TextLayout& layout) {
  if (environment_flag(variable::kDisable)) {
    show(layout, "FIX", "STEPSCOPE_DISABLE is set, so nothing is recorded. Unset it.");
  }
  if (const Placement placement = placement_from_environment(); placement.rank) {
    show(layout, "note",
         fmt::format("The environment makes this rank {}{}.", *placement.rank,
                     placement.world_size ? fmt::format(" of {}", *placement.world_size) : ""));
  }
}

constexpr std::string_view kNoPackage =
    "This program was installed without its Python package, so it records only C++ programs. "
    "Install stepscope with pip to record Python.";
constexpr std::string_view kNoPython =
    "The `python` on PATH is missing, too old (stepscope needs 3.10), or crashed. Activate the "
    "environment that you train in.";

// Runs the Python side, hands over each line as it comes, and returns whether it exited with 0.
bool ask_python(const fs::path& startup, std::string_view arguments,
                const std::function<void(std::string_view)>& take_line) {
  const std::string command =
      fmt::format("exec \"$(command -v python || command -v python3)\" {} {}",
                  shell_word((startup / "_stepscope_doctor.py").string()), arguments);
  std::FILE* pipe = ::popen(command.c_str(), "re");  // NOLINT(cert-env33-c): quoted above
  if (pipe == nullptr) return false;
  std::string line;
  for (int byte = 0; (byte = std::fgetc(pipe)) != EOF;) {
    if (byte == '\n') {
      take_line(std::exchange(line, {}));
    } else {
      line += static_cast<char>(byte);
    }
  }
  return ::pclose(pipe) == 0;
}

// The Python side prints a status, a tab and a text on each line.
void show_answer(TextLayout& layout, std::string_view line) {
  if (const auto parts = split(line, '\t'); parts.size() == 2) show(layout, parts[0], parts[1]);
}

void check_python(TextLayout& layout, bool build) {
  const auto startup = find_startup_dir();
  if (!startup) return show(layout, "FIX", kNoPackage);
  if (!ask_python(*startup, build ? "build 2>/dev/null" : "2>/dev/null",
                  [&](std::string_view line) { show_answer(layout, line); })) {
    show(layout, "FIX", kNoPython);
  }
}

void examine_device(bool json) {
  const auto startup = find_startup_dir();
  if (!startup) throw Error(std::string(kNoPackage));
  Output output = output_to(stdout);
  TextLayout layout(output, style_of(stdout));
  const std::string program = fs::read_symlink("/proc/self/exe").string();
  const std::string arguments =
      fmt::format("device {} {}", shell_word(program), json ? "json" : "");
  bool answered = false;
  const bool passed = ask_python(*startup, arguments, [&](std::string_view line) {
    answered = true;
    json ? output.write(fmt::format("{}\n", line)) : show_answer(layout, line);
    output.flush();
  });
  if (!answered) throw Error(std::string(kNoPython));
  if (!passed) throw CLI::RuntimeError(kExitThresholdPassed);
}

void doctor(bool build) {
  Output output = output_to(stdout);
  TextLayout layout(output, style_of(stdout));
  show(layout, "ok",
       fmt::format("stepscope {}, run format {}.", STEPSCOPE_VERSION, format::kVersion));
  check_launcher(layout);
  check_storage(layout);
  output.flush();
  check_python(layout, build);
  output.flush();
}

}  // namespace

void add_doctor(CLI::App& app) {
  CLI::App* command =
      app.add_subcommand("doctor", "Check that this machine is ready for recording");
  CLI::Option* build = command->add_flag("--build")->description(
      "Also compile the native engine's operator recorder for this torch");
  CLI::Option* device =
      command->add_flag("--device")
          ->excludes(build)
          ->description(
              "Train tiny jobs on the accelerator and check their recordings (about a minute)");
  const CLI::Option* json = command->add_flag("--json")->needs(device)->description(
      "Print the results of --device as JSON");
  command->footer("Example:\n  stepscope doctor --build\n  stepscope doctor --device");
  command->callback([=] {
    device->count() > 0 ? examine_device(json->count() > 0) : doctor(build->count() > 0);
  });
}

}  // namespace stepscope::cli
