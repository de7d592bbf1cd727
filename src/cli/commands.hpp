// One function for each command. It adds the command to the parser, with a callback that does it.
#pragma once

#include <CLI/CLI.hpp>

namespace stepscope::cli {

inline constexpr int kExitThresholdPassed = 1;
inline constexpr int kExitBadInput = 2;

inline CLI::Option* add_top_option(CLI::App& command, int& top) {
  return command.add_option("--top", top, "Rows in a list (default 10, 0 for all)")
      ->type_name("N")
      ->check(CLI::Range(0, 1 << 30).description(""));
}

// Cuts the command that `run` is to start off the arguments. Its words never meet the parser,
// which would take `--epochs` for ours and split `[1,2]`.
std::vector<std::string> take_command(std::vector<std::string>& arguments);

void add_run(CLI::App& app, std::vector<std::string> command_words);
void add_report(CLI::App& app);
void add_diff(CLI::App& app);
void add_export(CLI::App& app);
void add_digest(CLI::App& app);
void add_doctor(CLI::App& app);

}  // namespace stepscope::cli
