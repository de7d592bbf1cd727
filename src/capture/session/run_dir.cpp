#include "capture/session/run_dir.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <ctime>

#include "base/host.hpp"
#include "base/text.hpp"
#include "capture/session/launches.hpp"
#include "capture/session/placement.hpp"
#include "format/layout.hpp"
#include "stepscope/error.hpp"

namespace stepscope {
namespace {

std::string job_name(std::string id) {
  std::ranges::replace_if(
      id, [](unsigned char c) { return std::isalnum(c) == 0 && c != '-' && c != '.'; }, '_');
  constexpr std::size_t kLongest = 100;
  return "job-" + id.substr(0, kLongest);
}

// A process's start is a time that it and all its children agree on.
std::string start_time_name(pid_t pid) {
  const std::time_t seconds = process_start_wall_ns(pid).value_or(wall_ns()) / kSecond;
  std::tm local{};
  ::localtime_r(&seconds, &local);
  std::array<char, 32> text{};
  const std::size_t length = std::strftime(text.data(), text.size(), "%Y%m%d-%H%M%S", &local);
  return fmt::format("{}-{}", std::string_view(text.data(), length), pid);
}

// "host-29500", in a rank whose job has several nodes.
std::optional<std::string> master_of_nodes(const Placement& placement) {
  const auto address = environment("MASTER_ADDR");
  if (!address || !placement.rank || placement.world_size <= 1 ||
      placement.local_world_size == placement.world_size)
    return std::nullopt;
  return *address + "-" + environment("MASTER_PORT").value_or("");
}

// The process that started all local ranks.
pid_t leading_process(const Placement& placement, bool spawned) {
  // Lightning's rank 0 starts the other local ranks, and gives them no RANK.
  const bool lightning_child = !placement.rank && environment("LOCAL_RANK").value_or("0") != "0";
  const bool distributed = placement.rank && placement.world_size > 1;
  return distributed || spawned || lightning_child ? ::getppid() : ::getpid();
}

// What srun, mpirun or torchrun tells all ranks of one launch alike.
std::string shared_identity() {
  std::vector variables = {"SLURM_STEP_ID", "OMPI_MCA_ess_base_jobid", "PMIX_NAMESPACE",
                           "TORCHELASTIC_RUN_ID"};
  // torchrun may have been started by one srun for each node.
  if (environment("TORCHELASTIC_RUN_ID")) variables.erase(variables.begin());
  if (environment("TORCHELASTIC_RUN_ID") == "none") variables.push_back("MASTER_PORT");
  std::string identity;
  for (const char* variable : variables) identity += environment(variable).value_or("") + " ";
  return identity;
}

Launch this_launch(const Placement& placement, bool spawned) {
  Launch launch;
  launch.command = read_small_file("/proc/self/cmdline").value_or("");
  const auto words = split(launch.command, '\0');
  const auto script = std::ranges::find_if(
      words, [](std::string_view word) { return word.ends_with(".py") || word.ends_with(".sh"); });
  if (script != words.end()) launch.script = *script;
  launch.requeues = parse_integer<int>(environment("SLURM_RESTART_COUNT").value_or("")).value_or(0);
  if (placement.rank && (placement.world_size > 1 || environment("TORCHELASTIC_RUN_ID"))) {
    launch.identity = shared_identity();
    if (environment("TORCHELASTIC_RESTART_COUNT").value_or("0") == "0")
      launch.rank = placement.rank;
  } else {
    launch.identity = host_name() + " " + start_time_name(leading_process(placement, spawned));
  }
  launch.identity += fmt::format(" {}", launch.requeues);
  return launch;
}

fs::path default_run(bool spawned) {
  const fs::path parent = absolute_path(format::kDefaultParent);
  const Placement placement = placement_from_environment();
  auto id = allocation_id();
  if (!id) id = job_id();
  if (!id) id = master_of_nodes(placement);
  if (id) {
    try {
      return run_of_launch(parent / job_name(*id), this_launch(placement, spawned));
    } catch (const Error&) {
      return parent / job_name(*id);  // The recorder says why it cannot write there.
    }
  }
  const std::string name = start_time_name(leading_process(placement, spawned));
  static int runs_named = 0;  // A notebook makes one run after another.
  return parent / (++runs_named == 1 ? name : fmt::format("{}-{}", name, runs_named));
}

fs::path launchers_run(const fs::path& dir, const fs::path& notes) {
  const Placement placement = placement_from_environment();
  const auto master = master_of_nodes(placement);
  if (!master || !placement.rank || !environment_flag(variable::kMeet)) return dir;
  try {
    return meet_other_nodes(dir, notes, *master, *placement.rank);
  } catch (const Error&) {
    return dir;  // The report then says which ranks are missing.
  }
}

}  // namespace

fs::path choose_run_dir(const fs::path& asked, bool spawned) {
  const auto dir = environment(variable::kDir);
  if (const auto notes = environment(variable::kLaunch); dir && notes)
    return launchers_run(absolute_path(*dir), *notes);
  if (!asked.empty()) return absolute_path(asked);
  return dir ? absolute_path(*dir) : default_run(spawned);
}

}  // namespace stepscope
