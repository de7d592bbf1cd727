#include <memory>
#include <thread>

#include "base/log.hpp"
#include "base/text.hpp"
#include "cli/commands.hpp"
#include "cli/terminal.hpp"
#include "output/json/status_json.hpp"
#include "output/text/status_text.hpp"
#include "output/text/text_report.hpp"

namespace stepscope::cli {
namespace {

struct StatusOptions {
  std::vector<std::string> paths;
  bool json = false;
  bool watch = false;
  HangTimeout hang_timeout;
  int top = kDefaultTop;
};

// Over the picture before, line by line, so that it does not flicker. What is below the screen is
// left out, since scrolling would move the top.
std::string as_redrawn(std::string_view picture) {
  winsize size{};
  ::ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
  auto lines = split(picture, '\n');
  if (size.ws_row > 0 && lines.size() > size.ws_row) lines.resize(size.ws_row);
  return fmt::format("\x1b[H{}\x1b[J", fmt::join(lines, "\x1b[K\n"));
}

Sources await_sources(const std::vector<fs::path>& paths) {
  for (bool said = false;; std::this_thread::sleep_for(std::chrono::milliseconds(500))) {
    try {
      return find_sources(paths);
    } catch (const NothingRecorded&) {
      if (!std::exchange(said, true)) tell("waiting for the job's first step");
    }
  }
}

void status(const StatusOptions& options) {
  const bool redraws = options.watch && !options.json && ::isatty(STDOUT_FILENO) != 0 &&
                       environment("TERM") != "dumb";
  std::vector<fs::path> paths(options.paths.begin(), options.paths.end());
  Output output = output_to(stdout);
  for (;;) {
    const Report report = read_status(options.watch ? await_sources(paths) : find_sources(paths),
                                      options.hang_timeout);
    paths = report.paths;  // A later run does not take its place.
    const std::string picture = text_from([&](Output& text) {
      if (options.json) return write_json_status(report, options.watch, text);
      TextLayout layout(text, style_of(stdout));
      write_text_status(report, options.top == 0 ? SIZE_MAX : static_cast<std::size_t>(options.top),
                        layout);
    });
    const auto lives = [](const RankDigest& rank) { return is_living(rank.latest().state); };
    const bool goes_on = options.watch && std::ranges::any_of(report.ranks, lives);
    if (redraws) {
      output.write(goes_on ? as_redrawn(picture) : "\x1b[H\x1b[J" + picture);
    } else {
      output.print("{}{}", picture, goes_on && !options.json ? "\n" : "");
    }
    output.flush();
    if (!goes_on) return;
    std::this_thread::sleep_for(std::chrono::seconds(1));
  }
}

}  // namespace

void add_status(CLI::App& app) {
  auto options = std::make_shared<StatusOptions>();
  CLI::App* command =
      app.add_subcommand("status", "Show what each rank is doing, or was doing when it died");
  command->add_option("DIR", options->paths, "The run directory (default: the latest run)")
      ->expected(0, 1);
  command->add_flag("--json", options->json, "Print JSON instead of text");
  command->add_flag("--watch", options->watch, "Refresh every second until the job ends");
  add_hang_after_option(*command, options->hang_timeout.exactly, "60");
  add_top_option(*command, options->top);
  command->footer(
      "Example:\n  stepscope status runs/a --hang-after 30\n  stepscope status --watch");
  command->callback([options] { status(*options); });
}

}  // namespace stepscope::cli
