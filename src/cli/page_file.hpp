// The option --html, of `report` and of `diff`.
#pragma once

#include "base/log.hpp"
#include "base/output_file.hpp"
#include "base/text.hpp"
#include "cli/commands.hpp"

namespace stepscope::cli {

inline void add_html_option(CLI::App& command, std::string& file) {
  const auto check = [](const std::string& name) {
    // Such as a run that was meant as the PATH.
    std::error_code error;
    return name.empty() || fs::is_directory(name, error)
               ? "it takes the name of a file to write, as in --html report.html"
               : "";
  };
  command.add_option("--html", file, "Also write a self-contained HTML report")
      ->type_name("FILE")
      ->check(check);
}

inline void write_page(const std::string& file, const Content& page) {
  if (file.empty()) return;
  if (const auto moved = write_file(file, page))
    tell(fmt::format("the earlier {} is now {}", file, moved->string()));
  tell(fmt::format("wrote {}", file));
}

}  // namespace stepscope::cli
