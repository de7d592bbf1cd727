#include "analysis/findings/finding.hpp"
#include "base/arithmetic.hpp"
#include "base/units.hpp"

namespace stepscope {
namespace {

std::pair<const Slowdown*, double> costliest_slowdown(const RankDigest& rank, bool waited) {
  std::pair<const Slowdown*, double> worst{nullptr, 0};
  for (const AttemptDigest& attempt : rank.attempts) {
    const auto& slowdown = attempt.history.slowdown;
    if (!slowdown || slowdown->waited != waited) continue;
    const double cost = fraction(slowdown->lost_ns, judged_part(rank).duration_ns);
    if (cost > worst.second) worst = {&*slowdown, cost};
  }
  return worst;
}

std::string advise_on_slowdown(const Slowdown& slowdown) {
  if (slowdown.waited) {
    return "It is the wait for other ranks that grew, and no rank's own work. Check the network, "
           "and what else uses it.";
  }
  if (slowdown.throughout) {
    return "All phases slowed alike, so look at the machine: another job on its cores or device, "
           "its temperature and clocks, or swapping.";
  }
  if (slowdown.phase == kBuiltinNames[kData]) {
    return "Check what changed for the loader then: a cache that no longer holds the data, larger "
           "samples, or busy storage.";
  }
  return fmt::format("{} `stepscope capture --count 3` shows the operators of the running job.",
                     slowdown.gradual
                         ? "Look for something there that grows with each step, such as a list "
                           "that is searched or a graph that is kept."
                         : "Look for what the script does differently from that step on.");
}

}  // namespace

std::optional<Finding> find_slowdown(std::span<const RankDigest> ranks, bool has_straggler) {
  for (const bool waited : {false, true}) {
    if (waited && has_straggler) break;
    const Affected affected = find_affected(
        ranks, [&](const RankDigest& rank) { return costliest_slowdown(rank, waited).second; });
    if (affected.worst == nullptr) continue;
    const Slowdown& slowdown = *costliest_slowdown(*affected.worst, waited).first;
    Finding finding = affected.finding(
        "slowdown", slowdown.phase,
        fmt::format(
            "From step {} on, steps {} slower{}, most in `{}`: {} {} instead of {}. That has "
            "cost {} of step time.",
            slowdown.from_step, slowdown.gradual ? "get ever" : "are", affected.where,
            slowdown.phase, format_duration(slowdown.after_ns),
            slowdown.gradual ? "at the end" : "each", format_duration(slowdown.before_ns),
            format_percent(affected.cost)),
        advise_on_slowdown(slowdown));
    finding.from_step = slowdown.from_step;
    return finding;
  }
  return std::nullopt;
}

}  // namespace stepscope
