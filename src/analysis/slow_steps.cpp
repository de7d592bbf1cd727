// The map step of incidents: what each attempt's own steps show.
#include <algorithm>
#include <cmath>

#include "analysis/incident.hpp"
#include "analysis/regularity.hpp"
#include "base/statistics.hpp"
#include "format/slowness.hpp"

namespace stepscope {
namespace {

using Costs = std::span<const StepCosts::Cost>;
using Standing = SlowStep::Standing;

constexpr std::size_t kNeighbours = 16;  // on each side

Nanos median_cost(Costs steps) {
  std::array<Nanos, 2 * kNeighbours> times{};
  std::ranges::transform(steps, times.begin(), &StepCosts::Cost::ns);
  return median(std::span(times).first(steps.size()));
}

// The slower side counts, so that a lasting change is no row of incidents. Too few on one side
// could all be slow themselves, so they join the other.
std::vector<StepCosts::Cost> neighbours_of(Costs steps, std::size_t place) {
  const Costs before = steps.first(place).last(std::min(place, kNeighbours));
  const Costs after =
      steps.subspan(place + 1).first(std::min(steps.size() - place - 1, kNeighbours));
  if (std::min(before.size(), after.size()) >= kNeighbours / 2) {
    const Costs slower = median_cost(before) >= median_cost(after) ? before : after;
    return {slower.begin(), slower.end()};
  }
  std::vector<StepCosts::Cost> both(before.begin(), before.end());
  both.insert(both.end(), after.begin(), after.end());
  return both;
}

// The shortest step in each run of kNeighbours. Most steps are near that, and need no median.
std::vector<Nanos> floors_of(Costs steps) {
  std::vector<Nanos> floors(steps.size() / kNeighbours + 3, format::kLargestNumber / 4);
  for (std::size_t i = 0; i < steps.size(); ++i) {
    Nanos& floor = floors[i / kNeighbours + 1];
    floor = std::min(floor, steps[i].ns);
  }
  return floors;
}

// How much longer than usual its work lets a step be. Attention grows with the square.
Nanos allowance_for(double work_ratio, const StepCosts::Typical& usual) {
  if (work_ratio < kMoreWork) return 0;
  double ns = 0;
  for (const auto& [name, own_ns, wait_ns] : usual.phases) {
    const bool computes = name == kForward || name == kBackward || name == kReplay;
    ns += static_cast<double>(own_ns) * ((computes ? work_ratio * work_ratio : work_ratio) - 1);
  }
  return std::llround(std::min(ns, double{format::PhaseTime::kMaxNs}));
}

struct Blame {
  NameId phase = kOther;
  bool waited = false;
};

Blame blame_for(const StepCosts::Typical& step, const StepCosts::Typical& usual) {
  using Phase = StepCosts::Typical::Phase;
  const auto excess = [&](const Phase& phase, Nanos Phase::*part) {
    return phase.*part - usual.of(phase.name).*part;
  };
  Nanos own = 0;
  Nanos waits = 0;
  for (const Phase& phase : step.phases) {
    own += excess(phase, &Phase::own_ns);
    waits += excess(phase, &Phase::wait_ns);
  }
  const auto part = waits > own ? &Phase::wait_ns : &Phase::own_ns;
  const Phase largest =
      std::ranges::max(step.phases, {}, [&](const Phase& phase) { return excess(phase, part); });
  return {largest.name, waits > own};
}

class SlowStepFinder {
 public:
  explicit SlowStepFinder(const StepCosts& costs) : costs_(costs), steps_(costs.steps()) {}

  std::optional<SlowStep> judge(std::size_t place) {
    const StepCosts::Cost& cost = steps_[place];
    const auto neighbours = neighbours_of(steps_, place);
    const Nanos usual_ns = median_cost(neighbours);
    if (cost.ns < suspicion_threshold(usual_ns)) return std::nullopt;

    const auto usual = costs_.typical_of(neighbours);
    const auto own = costs_.typical_of({&cost, 1});
    const Blame blame = blame_for(own, usual);
    const Nanos expected_ns = usual_ns + allowance_for(StepCosts::work_ratio(own, usual), usual);
    SlowStep slow{.incident = {}, .may_hide_wait = costs_.hides_waits(), .place = place};
    if (cost.ns < incident_threshold(expected_ns)) {
      slow.standing = expected_ns > usual_ns ? Standing::kExcused : Standing::kMinor;
    }
    if (is_routine(place, blame.phase)) slow.standing = Standing::kExcused;

    Incident& incident = slow.incident;
    incident.attempt = costs_.recording().attempt;
    incident.step = cost.step->step;
    incident.duration_ns = cost.ns;
    incident.excess_ns = cost.ns - (slow.standing == Standing::kIncident ? expected_ns : usual_ns);
    incident.phase = costs_.recording().names[blame.phase];
    incident.waited = blame.waited;
    incident.by_device = cost.step->clock == Clock::kDevice;
    return slow;
  }

 private:
  bool is_routine(std::size_t place, NameId phase) {
    const bool epoch_start = phase == kData && opens_loader(*steps_[place].step);
    if (phase != kEval && phase != kCheckpoint && !epoch_start) return false;
    auto routine = routines_.find(phase);
    if (routine == routines_.end()) {
      std::vector<Regularity::Occurrence> occurrences;
      for (const StepCosts::Cost& cost : steps_) {
        const Nanos ns = costs_.time_of(*cost.step, phase);
        if (phase == kData ? opens_loader(*cost.step) : ns >= kMillisecond)
          occurrences.push_back({cost.step->step, ns});
      }
      const std::int64_t first_step = costs_.recording().steps.front().step;
      routine = routines_.emplace(phase, Regularity(std::move(occurrences), first_step)).first;
    }
    const Step& step = *steps_[place].step;
    return routine->second.is_routine({step.step, costs_.time_of(step, phase)});
  }

  static bool opens_loader(const Step& step) { return (step.flags & format::kOpenedLoader) != 0; }

  const StepCosts& costs_;
  Costs steps_;
  std::map<NameId, Regularity> routines_;
};

}  // namespace

std::vector<SlowStep> find_slow_steps(const StepCosts& costs) {
  constexpr std::size_t kFewestSteps = 4;
  const Costs steps = costs.steps();
  std::vector<SlowStep> found;
  if (steps.size() < kFewestSteps) return found;
  const std::vector<Nanos> floors = floors_of(steps);
  SlowStepFinder finder(costs);
  for (std::size_t i = 0; i < steps.size(); ++i) {
    const std::size_t run = i / kNeighbours;
    if (steps[i].ns <
        suspicion_threshold(std::min({floors[run], floors[run + 1], floors[run + 2]})))
      continue;
    if (auto slow = finder.judge(i)) found.push_back(std::move(*slow));
  }
  return found;
}

void add_evidence(SlowStep& slow, const StepCosts& costs) {
  const Recording& recording = costs.recording();
  const Step& step = *costs.steps()[slow.place].step;
  const auto kept =
      recording.evidence.find(static_cast<std::uint32_t>(&step - recording.steps.data()));
  if (kept == recording.evidence.end()) return;
  Incident& incident = slow.incident;
  const Evidence& evidence = kept->second;
  incident.usage = evidence.usage;
  for (const Evidence::Stack& stack : evidence.stacks) {
    // A collection holds the GIL, so its stack is read right after it, where it was set off.
    const bool after_gc = incident.phase == kBuiltinNames[kGc] && incident.stack.empty();
    if (stack.phase == incident.phase || after_gc) incident.stack = stack.frames;
  }
  for (const format::Span& span : evidence.spans) {
    incident.events.push_back(
        {recording.names[span.time.name()], span.start_ns - step.start_ns, span.time.ns()});
  }
  std::ranges::sort(incident.events, {}, [](const Incident::Event& event) {
    return std::pair(event.start_ns, -event.duration_ns);
  });
}

}  // namespace stepscope
