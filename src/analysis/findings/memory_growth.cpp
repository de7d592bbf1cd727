#include <fmt/format.h>

#include <cmath>

#include "analysis/findings/finding.hpp"
#include "base/units.hpp"

namespace stepscope {
namespace {

// No job lasts so long that slower growth would end it.
constexpr Nanos kHarmlessBeyond = kSecond * 3600 * 24 * 90;

std::string describe_growth(const MemoryDigest& memory, const MemoryTrend& trend) {
  std::string text =
      fmt::format("grows by {} a second", format_bytes(std::llround(trend.bytes_per_second)));
  if (trend.bytes_per_step)
    text += fmt::format(" ({} a step)", format_bytes(std::llround(*trend.bytes_per_step)));
  if (const auto left = memory.runs_out_in()) {
    text += fmt::format(", and at that rate the {} that are left run out in {}",
                        format_bytes(memory.headroom.value_or(0)), format_duration(*left));
  } else if (!trend.has_lasted()) {
    text += fmt::format(", but {} are too short to tell whether that goes on",
                        format_duration(trend.watched_ns));
  }
  return text;
}

std::string advise_on_growth(const MemoryDigest& memory) {
  std::string kept =
      "Look for something that is kept from each step, such as a list or a running sum of tensors: "
      "`total += loss` holds every step's graph, `total += loss.item()` does not.";
  if (!memory.is_host())
    return kept + " torch.cuda.memory._record_memory_history() shows who allocated it.";
  if (!memory.peak_beside) return kept;
  return kept +
         " The loader's workers count too: a data set held in Python lists or dicts is copied "
         "into each as it is read, and one in NumPy arrays is not.";
}

}  // namespace

std::optional<Finding> find_memory_growth(std::span<const RankDigest> ranks) {
  std::vector<int> affected;
  const MemoryDigest* worst = nullptr;
  int worst_rank = 0;
  const auto time_left = [](const MemoryDigest& memory) {
    return memory.runs_out_in().value_or(kHarmlessBeyond);
  };
  for (const RankDigest& rank : ranks) {
    for (const MemoryDigest& memory : rank.memory) {
      if (!memory.trend || !memory.trend->is_growth() || time_left(memory) > kHarmlessBeyond)
        continue;
      if (affected.empty() || affected.back() != rank.rank) affected.push_back(rank.rank);
      if (worst != nullptr && time_left(*worst) <= time_left(memory)) continue;
      worst = &memory;
      worst_rank = rank.rank;
    }
  }
  if (worst == nullptr || !worst->trend) return std::nullopt;
  return Finding{.kind = "memory_growth",
                 .ranks = affected,
                 .phase = {},
                 .cost_fraction = 0,
                 .message = fmt::format(
                     "{}{} {}.", worst->is_host() ? "Host memory" : "Memory on " + worst->place,
                     ranks.size() > 1 ? fmt::format(" of rank {}", worst_rank) : "",
                     describe_growth(*worst, *worst->trend)),
                 .advice = advise_on_growth(*worst),
                 .worst_rank = worst_rank};
}

}  // namespace stepscope
