#include "analysis/digest/step_history.hpp"

#include <algorithm>

#include "base/arithmetic.hpp"
#include "format/slowness.hpp"

namespace stepscope {
namespace {

// Beyond so many, a user's phases count as `other`.
constexpr std::size_t kMostColumns = 64;

void sum_steps(const StepCosts& costs, std::span<const SlowStep> slow_steps, StepHistory& history) {
  const auto steps = costs.steps();
  const auto [lowest, highest] =
      std::ranges::minmax(steps, {}, [](const StepCosts::Cost& cost) { return cost.step->step; });
  Blocks& blocks = history.blocks;
  const auto block_of = [&](const StepCosts::Cost& cost) {
    return cost.step->step >> blocks.shift;
  };
  while (block_of(highest) - block_of(lowest) >= Blocks::kMost) ++blocks.shift;
  blocks.first = block_of(lowest);
  blocks.blocks.resize(static_cast<std::size_t>(block_of(highest) - blocks.first + 1));
  blocks.hides_waits = costs.hides_waits();

  struct Sums {
    double steps = 0;
    double ns = 0;
    double wait_ns = 0;
    std::array<double, kMostColumns> own{};
  };
  std::vector<Sums> sums(blocks.blocks.size());
  std::array<NameId, kMostColumns> names{};
  std::vector<std::uint8_t> columns(costs.recording().names.size(), UINT8_MAX);
  std::size_t used = 1;
  columns[kOther] = 0;

  for (std::size_t place = 0; place < steps.size(); ++place) {
    const StepCosts::Cost& cost = steps[place];
    const auto index = static_cast<std::size_t>(block_of(cost) - blocks.first);
    float& peak = blocks.blocks[index].peak_own_ns;
    peak = std::max(peak, static_cast<float>(cost.ns - cost.wait_ns));
    add_saturating(history.duration_ns, cost.ns);
    const bool is_slow = !slow_steps.empty() && slow_steps.front().place == place;
    if (is_slow) slow_steps = slow_steps.subspan(1);
    Sums& block = sums[index];
    costs.for_each_phase(*cost.step, [&](NameId name, Nanos ns, Nanos wait_ns) {
      if (name < kPaused) history.pauses[name].add({ns >= kMillisecond ? 1 : 0, ns, ns});
      if (is_slow) return;
      if (columns[name] == UINT8_MAX) {
        columns[name] = static_cast<std::uint8_t>(used < kMostColumns ? used : 0);
        if (used < kMostColumns) names.at(used++) = name;
      }
      block.own[columns[name]] += static_cast<double>(ns - wait_ns);
    });
    if (is_slow) continue;
    block.steps += 1;
    block.ns += static_cast<double>(cost.ns);
    block.wait_ns += static_cast<double>(cost.wait_ns);
  }

  for (const NameId name : std::span(names).first(used)) {
    blocks.phases.push_back(costs.recording().names[name]);
  }
  for (std::size_t i = 0; i < sums.size(); ++i) {
    Blocks::Block& block = blocks.blocks[i];
    block.steps = static_cast<float>(sums[i].steps);
    block.ns = static_cast<float>(sums[i].ns);
    block.wait_ns = static_cast<float>(sums[i].wait_ns);
    for (const double ns : std::span(sums[i].own).first(used)) {
      blocks.own.push_back(static_cast<float>(ns));
    }
  }
}

// The more ranks a job has, the less each may keep. The costliest stay.
void keep_costliest(const StepCosts& costs, StepHistory& history) {
  const auto ranks = static_cast<std::size_t>(std::max<std::int64_t>(
      costs.recording().facts.number(format::fact::kWorldSize).value_or(1), 1));
  const std::size_t most = std::max<std::size_t>(100'000 / ranks, 200);
  const std::size_t most_with_evidence = std::max<std::size_t>(2048 / ranks, 4);
  auto& slow = history.slow_steps;
  const auto is_incident = [](const SlowStep& step) {
    return step.standing == SlowStep::Standing::kIncident;
  };
  std::ranges::stable_sort(slow, std::greater{},
                           [](const SlowStep& step) { return step.incident.excess_ns; });
  if (slow.size() > most) {
    history.incidents_left_out = std::ranges::count_if(std::span(slow).subspan(most), is_incident);
    slow.resize(most);
  }
  std::size_t given = 0;
  for (const bool waited : {false, true}) {
    for (SlowStep& step : slow) {
      if (step.standing == SlowStep::Standing::kExcused || step.incident.waited != waited) continue;
      if (given++ < most_with_evidence) add_evidence(step, costs);
    }
  }
}

}  // namespace

void Pauses::add(const Pauses& more) {
  count += more.count;
  add_saturating(total_ns, more.total_ns);
  longest_ns = std::max(longest_ns, more.longest_ns);
}

StepHistory digest_history(int rank, const Recording& recording, std::size_t warmup) {
  const StepCosts costs(recording, warmup);
  StepHistory history;
  history.steps = std::ssize(costs.steps());
  if (history.steps == 0) return history;
  const CpuHistory cpu(recording);
  for (const StepCosts::Cost& cost : costs.steps()) history.cpu.add(cpu.of(*cost.step));
  history.slow_steps = find_slow_steps(costs, cpu);
  for (SlowStep& slow : history.slow_steps) slow.incident.rank = rank;
  sum_steps(costs, history.slow_steps, history);
  keep_costliest(costs, history);
  history.slowdown = find_slowdown(costs, cpu);
  return history;
}

}  // namespace stepscope
