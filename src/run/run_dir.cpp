#include "run/run_dir.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <ctime>

#include "base/host.hpp"
#include "format/layout.hpp"
#include "run/placement.hpp"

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

std::string default_name(bool spawned) {
  if (const auto id = job_id()) return job_name(*id);
  const Placement placement = placement_from_environment();
  const bool distributed = placement.rank && placement.world_size > 1;
  const auto master = environment("MASTER_ADDR");
  if (distributed && placement.local_world_size != placement.world_size && master) {
    return job_name(*master + "-" + environment("MASTER_PORT").value_or(""));
  }
  // Lightning's rank 0 starts the other local ranks, and gives them no RANK.
  const bool lightning_child = !placement.rank && environment("LOCAL_RANK").value_or("0") != "0";
  const std::string name =
      start_time_name(distributed || spawned || lightning_child ? ::getppid() : ::getpid());
  static int runs_named = 0;  // A notebook makes one run after another.
  return ++runs_named == 1 ? name : fmt::format("{}-{}", name, runs_named);
}

}  // namespace

fs::path choose_run_dir(const fs::path& asked, bool spawned) {
  const auto from_environment = environment(variable::kDir);
  fs::path dir = asked;
  if (from_environment && (asked.empty() || environment(variable::kLaunch))) {
    dir = *from_environment;
  } else if (asked.empty()) {
    dir = fs::path(format::kDefaultParent) / default_name(spawned);
  }
  return absolute_path(dir);
}

}  // namespace stepscope
