#include "output/html/step_series.hpp"

#include <algorithm>
#include <array>
#include <set>
#include <string>
#include <utility>
#include <vector>

namespace stepscope::html {
namespace {

constexpr std::size_t kMostPhases = 14;

class StepSeries {
 public:
  StepSeries(const RankDigest& rank, bool by_device) : by_device_(by_device) {
    const auto& totals = by_device ? rank.all.timed.phases : rank.all.phases;
    for (const auto& entry : totals.largest(kMostPhases)) phases_.push_back(entry.first);
    if (totals.size() > phases_.size()) phases_.emplace_back("(more phases)");
  }

  const std::vector<std::string>& phases() const { return phases_; }

  // Of each `stride` steps the median and the slowest, and all that are `wanted`.
  void write_points(JsonWriter& json, const Recording& recording, std::size_t first_place,
                    std::size_t stride, const std::set<std::int64_t>& wanted) const {
    std::vector<std::size_t> columns;  // by name
    columns.reserve(recording.names.size());
    for (const std::string& name : recording.names) {
      columns.push_back(static_cast<std::size_t>(
          std::find(phases_.begin(), phases_.end() - 1, name) - phases_.begin()));
    }
    std::vector<Point> stretch;
    for (const Step& step : recording.steps) {
      const bool is_last = step.index + 1 == recording.steps.size();
      Point point{.place = first_place + step.index,
                  .step = step.step,
                  .is_wanted = step.index == 0 || is_last || wanted.contains(step.step)};
      for (const model::PhaseTotal& phase : phases_of(step)) {
        point.ns += phase.ns;
        point.phase_ns.at(columns[phase.name]) += phase.ns;
      }
      if (point.ns > 0) stretch.push_back(point);
      if (!is_last && (step.index + 1) % stride != 0) continue;
      write_stretch(json, stretch);
      stretch.clear();
    }
  }

 private:
  struct Point {
    std::size_t place = 0;  // among the rank's steps
    std::int64_t step = 0;
    bool is_wanted = false;
    Nanos ns = 0;
    std::array<Nanos, kMostPhases + 1> phase_ns{};
  };

  std::span<const model::PhaseTotal> phases_of(const Step& step) const {
    if (!by_device_) return step.phases;
    if (step.clock == Clock::kPending) return {};
    return step.timed_phases();
  }

  // Each point is [place, step, whether it is typical of its stretch, each phase's time...].
  void write_stretch(JsonWriter& json, std::span<const Point> stretch) const {
    if (stretch.empty()) return;
    std::vector<std::pair<Nanos, std::size_t>> times;
    for (const Point& point : stretch) times.emplace_back(point.ns, point.place);
    const auto middle = times.begin() + (std::ssize(times) - 1) / 2;
    std::ranges::nth_element(times, middle);
    const std::size_t typical = middle->second;
    const std::size_t slowest = std::ranges::max(times).second;
    for (const Point& point : stretch) {
      if (!point.is_wanted && point.place != typical && point.place != slowest) continue;
      json.array([&] {
        json.value(point.place);
        json.value(point.step);
        json.value(point.place == typical ? 1 : 0);
        for (const Nanos ns : std::span(point.phase_ns).first(phases_.size())) json.value(ns);
      });
    }
  }

  bool by_device_;
  std::vector<std::string> phases_;
};

// `items` are sorted by attempt.
template <typename Item>
std::span<const Item> those_of(int attempt, const std::vector<Item>& items) {
  return {std::ranges::lower_bound(items, attempt, {}, &Item::attempt),
          std::ranges::upper_bound(items, attempt, {}, &Item::attempt)};
}

// The steps that the page marks: the costliest incidents, and the edges of windows.
std::set<std::int64_t> marked_steps(const Report& report, const RankDigest& rank, int attempt) {
  constexpr std::size_t kMost = 300;
  std::vector<const Incident*> own;
  for (const Incident& incident : those_of(attempt, report.incidents)) {
    if (incident.rank == rank.rank) own.push_back(&incident);
  }
  std::ranges::sort(own, std::greater{}, &Incident::excess_ns);
  std::set<std::int64_t> steps;
  for (std::size_t i = 0; i < std::min(own.size(), kMost); ++i) steps.insert(own[i]->step);
  for (const WindowDigest& window : those_of(attempt, rank.windows)) {
    if (steps.size() >= 2 * kMost) break;
    steps.insert({window.first_step.value_or(0), window.last_step.value_or(0)});
  }
  return steps;
}

}  // namespace

void write_step_series(JsonWriter& json, const Report& report, const RankDigest& rank,
                       std::span<const Recording> attempts, std::size_t most_points) {
  const auto count = static_cast<std::size_t>(rank.all.step_count);
  const bool has_device = rank.all.by_device();
  if (has_device) most_points /= 2;
  const std::size_t stride = count <= most_points ? 1 : 2 * count / most_points + 1;
  for (const bool by_device : {true, false}) {
    const StepSeries series(rank, by_device);
    if ((by_device && !has_device) || count == 0 || series.phases().empty()) continue;
    json.object([&] {
      json.key("rank").value(rank.rank);
      json.key("clock").value(by_device ? "device" : "host");
      json.key("stride").value(stride);
      json.key("phases").values(series.phases());
      std::size_t place = 0;
      json.key("attempts").array([&] {
        for (const Recording& recording : attempts) {
          json.object([&] {
            json.key("attempt").value(recording.attempt);
            json.key("points").array([&] {
              series.write_points(json, recording, place, stride,
                                  marked_steps(report, rank, recording.attempt));
            });
          });
          place += recording.steps.size();
        }
      });
    });
  }
}

}  // namespace stepscope::html
