// The map step of incidents: what each attempt's own steps show.
#include <algorithm>
#include <cmath>

#include "analysis/digest/incident.hpp"
#include "analysis/digest/regularity.hpp"
#include "base/arithmetic.hpp"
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

using PhaseCost = StepCosts::Typical::Phase;

// How much longer than usual more work lets a phase be. Attention grows with the square.
Nanos allowance_for(double work_ratio, const PhaseCost& usual) {
  if (work_ratio < kMoreWork) return 0;
  const bool computes = usual.name == kForward || usual.name == kBackward || usual.name == kReplay;
  const double growth = (computes ? work_ratio * work_ratio : work_ratio) - 1;
  return std::llround(
      std::min(static_cast<double>(usual.own_ns) * growth, double{format::PhaseTime::kMaxNs}));
}

// By how much each phase of a step was longer than expected, in its own work and in its waits.
struct StepExcess {
  std::vector<PhaseCost> phases;  // The one to blame is first, then the largest.
  bool waited = false;
};

Nanos whole_of(const PhaseCost& phase) { return phase.own_ns + phase.wait_ns; }

StepExcess step_excess_of(const StepCosts::Typical& step, const StepCosts::Typical& usual,
                          double work_ratio) {
  StepExcess excess;
  Nanos own_ns = 0;
  Nanos wait_ns = 0;
  for (const PhaseCost& phase : step.phases) {
    const PhaseCost before = usual.of(phase.name);
    excess.phases.push_back({phase.name,
                             phase.own_ns - before.own_ns - allowance_for(work_ratio, before),
                             phase.wait_ns - before.wait_ns});
    own_ns += excess.phases.back().own_ns;
    wait_ns += excess.phases.back().wait_ns;
  }
  excess.waited = wait_ns > own_ns;
  std::ranges::stable_sort(excess.phases, std::greater{}, whole_of);
  const auto blamed = std::ranges::max_element(
      excess.phases, {}, excess.waited ? &PhaseCost::wait_ns : &PhaseCost::own_ns);
  std::rotate(excess.phases.begin(), blamed, blamed + 1);
  return excess;
}

// The phases' medians do not quite add up to the median step, so the parts are scaled to the whole.
std::vector<Incident::Part> split_excess(const StepExcess& excess, Nanos excess_ns,
                                         const Recording& recording) {
  Nanos sum_ns = 0;
  for (const PhaseCost& phase : excess.phases) sum_ns += std::max<Nanos>(whole_of(phase), 0);
  std::vector<Incident::Part> parts = {{recording.names[excess.phases[0].name], excess_ns}};
  for (const PhaseCost& phase : std::span(excess.phases).subspan(1)) {
    const double share = fraction(whole_of(phase), sum_ns);
    if (share < 0.01) break;
    const auto ns = static_cast<Nanos>(share * static_cast<double>(excess_ns));
    parts.push_back({recording.names[phase.name], ns});
    parts[0].excess_ns -= ns;
  }
  return parts;
}

bool is_from_contention(const Incident& incident, Nanos expected_ns) {
  // OpenMP spins while another of its threads has no core. The training thread then waits little
  // itself, but every phase that computes is slow.
  const bool throughout =
      incident.parts.size() >= 3 && 3 * incident.parts[0].excess_ns < 2 * incident.excess_ns;
  if (throughout && 10 * incident.core_wait_ns >= incident.excess_ns) return true;
  // A collection that takes 300 ms of CPU time is to blame, however long it waits for a core.
  return 3 * incident.core_wait_ns >= incident.excess_ns &&
         incident.duration_ns - incident.core_wait_ns < incident_threshold(expected_ns);
}

class SlowStepFinder {
 public:
  SlowStepFinder(const StepCosts& costs, const CpuHistory& cpu)
      : costs_(costs), cpu_(cpu), steps_(costs.steps()) {}

  std::optional<SlowStep> judge(std::size_t place) {
    const StepCosts::Cost& cost = steps_[place];
    const auto neighbours = neighbours_of(steps_, place);
    const Nanos usual_ns = median_cost(neighbours);
    if (cost.ns < suspicion_threshold(usual_ns)) return std::nullopt;

    const auto usual = costs_.typical_of(neighbours);
    const auto own = costs_.typical_of({&cost, 1});
    const double work_ratio = StepCosts::work_ratio(own, usual);
    Nanos expected_ns = usual_ns;
    for (const PhaseCost& part : usual.phases) expected_ns += allowance_for(work_ratio, part);
    const bool is_incident = cost.ns >= incident_threshold(expected_ns);
    const StepExcess excess = step_excess_of(own, usual, is_incident ? work_ratio : 1);
    const NameId phase = excess.phases.front().name;
    SlowStep slow{.incident = {}, .may_hide_wait = costs_.hides_waits(), .place = place};
    if (!is_incident)
      slow.standing = expected_ns > usual_ns ? Standing::kExcused : Standing::kMinor;
    if (is_routine(place, phase)) slow.standing = Standing::kExcused;

    Incident& incident = slow.incident;
    incident.attempt = costs_.recording().attempt;
    incident.step = cost.step->step;
    incident.duration_ns = cost.ns;
    incident.excess_ns = cost.ns - (slow.standing == Standing::kIncident ? expected_ns : usual_ns);
    incident.phase = costs_.recording().names[phase];
    incident.parts = split_excess(excess, incident.excess_ns, costs_.recording());
    incident.waited = excess.waited;
    incident.core_wait_ns = std::min(extra_core_wait(cost, neighbours), incident.excess_ns);
    incident.contended = is_from_contention(incident, expected_ns);
    incident.by_device = cost.step->clock == Clock::kDevice;
    return slow;
  }

 private:
  Nanos extra_core_wait(const StepCosts::Cost& cost, Costs neighbours) const {
    std::vector<double> usual;
    for (const StepCosts::Cost& other : neighbours)
      usual.push_back(cpu_.of(*other.step).core_wait_ns);
    return std::llround(std::max(cpu_.core_wait_of_slow(*cost.step) - median_of(usual), 0.0));
  }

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
  const CpuHistory& cpu_;
  Costs steps_;
  std::map<NameId, Regularity> routines_;
};

}  // namespace

std::vector<SlowStep> find_slow_steps(const StepCosts& costs, const CpuHistory& cpu) {
  constexpr std::size_t kFewestSteps = 4;
  const Costs steps = costs.steps();
  std::vector<SlowStep> found;
  if (steps.size() < kFewestSteps) return found;
  const std::vector<Nanos> floors = floors_of(steps);
  SlowStepFinder finder(costs, cpu);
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
