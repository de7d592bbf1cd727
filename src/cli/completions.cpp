// Completion scripts, written from the parser itself, so that they know every command and option.
#include <fmt/format.h>

#include <array>
#include <memory>

#include "base/text.hpp"
#include "cli/commands.hpp"
#include "cli/terminal.hpp"

namespace stepscope::cli {
namespace {

constexpr std::array kShells = {"bash", "zsh", "fish"};

std::vector<const CLI::App*> commands_of(const CLI::App& app) {
  return app.get_subcommands([](const CLI::App* /*each*/) { return true; });
}

std::vector<const CLI::Option*> flags_of(const CLI::App& command) {
  return command.get_options([](const CLI::Option* option) { return option->nonpositional(); });
}

std::string spellings_of(const CLI::Option& option, std::string_view separator) {
  std::vector<std::string> names;
  for (const std::string& name : option.get_snames()) names.push_back("-" + name);
  for (const std::string& name : option.get_lnames()) names.push_back("--" + name);
  return fmt::format("{}", fmt::join(names, separator));
}

std::string words_of(const CLI::App& command) {
  std::vector<std::string> words;
  for (const CLI::App* inner : commands_of(command)) words.push_back(inner->get_name());
  for (const CLI::Option* option : flags_of(command)) words.push_back(spellings_of(*option, " "));
  return fmt::format("{}", fmt::join(words, " "));
}

// Where it offers nothing, the shell completes file names.
void write_bash(const CLI::App& app, Output& output) {
  output.print(R"(_stepscope() {{
  local current=${{COMP_WORDS[COMP_CWORD]}} words=
  if ((COMP_CWORD == 1)); then
    words='{}'
  elif [[ ${{COMP_WORDS[COMP_CWORD - 1]}} == --step-on ]]; then
    words='{}'
  elif [[ ${{COMP_WORDS[1]}} == completions && $current != -* ]]; then
    words='{}'
  elif [[ $current == -* ]]; then
    case ${{COMP_WORDS[1]}} in
)",
               words_of(app), fmt::join(kStepOnChoices, " "), fmt::join(kShells, " "));
  for (const CLI::App* command : commands_of(app))
    output.print("      {}) words='{}' ;;\n", command->get_name(), words_of(*command));
  output.write(R"(    esac
  fi
  COMPREPLY=($(compgen -W "$words" -- "$current"))
}
complete -o default -F _stepscope stepscope
)");
}

void write_fish(const CLI::App& app, Output& output) {
  output.print("complete -c stepscope -n '__fish_seen_subcommand_from completions' -f -a '{}'\n",
               fmt::join(kShells, " "));
  for (const CLI::App* command : commands_of(app)) {
    output.print("complete -c stepscope -n __fish_use_subcommand -f -a {} -d {}\n",
                 command->get_name(), shell_word(command->get_description()));
    for (const CLI::Option* option : flags_of(*command)) {
      output.print("complete -c stepscope -n '__fish_seen_subcommand_from {}'",
                   command->get_name());
      for (const std::string& name : option->get_snames()) output.print(" -s {}", name);
      for (const std::string& name : option->get_lnames()) output.print(" -l {}", name);
      if (option->check_lname("step-on"))
        output.print(" -f -a '{}'", fmt::join(kStepOnChoices, " "));
      output.print("{} -d {}\n", option->get_items_expected_min() > 0 ? " -r" : "",
                   shell_word(option->get_description()));
    }
  }
}

}  // namespace

void add_completions(CLI::App& app) {
  auto shell = std::make_shared<std::string>();
  CLI::App* command =
      app.add_subcommand("completions", "Print a tab completion script for your shell");
  command->add_option("SHELL", *shell, "bash, zsh or fish")
      ->required()
      ->check(
          CLI::IsMember(std::vector<std::string>(kShells.begin(), kShells.end())).description(""));
  command->footer(
      "Example:\n  eval \"$(stepscope completions bash)\"\n"
      "  stepscope completions fish > ~/.config/fish/completions/stepscope.fish");
  command->callback([&app, shell] {
    Output output = output_to(stdout);
    if (*shell == "zsh")
      output.write(
          "(( $+functions[compdef] )) || { autoload -U compinit && compinit; }\nautoload -U "
          "bashcompinit && bashcompinit\n");
    (*shell == "fish" ? write_fish : write_bash)(app, output);
    output.flush();
  });
}

}  // namespace stepscope::cli
