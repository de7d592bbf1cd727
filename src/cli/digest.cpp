#include <memory>

#include "analysis/digest/trace/digest_files.hpp"
#include "base/log.hpp"
#include "capture/session/placement.hpp"
#include "cli/commands.hpp"
#include "cli/progress_bar.hpp"

namespace stepscope::cli {
namespace {

void digest_share(const std::vector<std::string>& paths) {
  const Placement place = placement_from_environment();
  const int task = place.rank.value_or(0);
  const int tasks = place.world_size.value_or(1);
  if (task >= tasks) {
    throw Error(
        fmt::format("the environment says that this is task {} of {}. Set both RANK and "
                    "WORLD_SIZE, or neither.",
                    task, tasks));
  }
  const std::vector<TraceSource> all = trace_files_of(find_sources({paths.begin(), paths.end()}));
  const std::vector<TraceSource> share = share_of_files(all, task, tasks);

  // torchrun's tasks share a node's cores, and srun's have their own.
  const int neighbours = environment("LOCAL_WORLD_SIZE") ? place.local_world_size.value_or(1) : 1;
  std::int64_t stored = 0;
  std::int64_t reused = 0;
  bool unstored = false;
  std::vector<std::string> errors;
  ProgressBar bar("Digesting");
  digest_files(share,
               {.threads = std::max(usable_cores() / std::max(neighbours, 1), 1),
                .store = true,
                .progress = tasks == 1 ? bar.progress() : Progress{}},
               [&](std::size_t /*index*/, const FileDigest& result) {
                 if (result.error.empty()) {
                   ++(result.reused ? reused : stored);
                 } else if (!result.is_other_file) {
                   errors.push_back(result.error);
                   unstored |= result.digest.has_value();
                 }
               });
  for (const std::string& error : errors) warn(error);
  if (unstored)
    throw Error("a digest could not be stored. Name a writable folder in STEPSCOPE_CACHE.");
  // A task that fails takes the others down, so one with only bad files in its share does not.
  if (!all.empty() && share.size() == all.size() && stored + reused == 0)
    throw Error(fmt::format("there is no readable trace in {}", fmt::join(paths, ", ")));
  tell(fmt::format("{}stored {}, and found {} up to date",
                   tasks > 1 ? fmt::format("task {} of {}: ", task, tasks) : "",
                   counted(stored, "digest"), format_count(reused)));
}

}  // namespace

void add_digest(CLI::App& app) {
  auto paths = std::make_shared<std::vector<std::string>>();
  CLI::App* command = app.add_subcommand(
      "digest", "Summarise traces ahead of time, so that reports on them are fast");
  command->add_option("PATH", *paths, "Trace files, folders of traces, or a run")->required();
  command->footer(
      "Example:\n  srun -n 64 stepscope digest traces/\n"
      "  torchrun --nproc-per-node 8 --no-python stepscope digest traces/\n"
      "  stepscope report traces/");
  command->callback([paths] { digest_share(*paths); });
}

}  // namespace stepscope::cli
