#include <algorithm>
#include <set>

#include "output/html/series.hpp"
#include "output/json/step_figures.hpp"
#include "output/words/names.hpp"

namespace stepscope::html {
namespace {

constexpr std::size_t kMostPhases = 14;

class StepSeries {
 public:
  StepSeries(const RankDigest& rank, bool by_device) : by_device_(by_device) {
    const auto& totals = by_device ? rank.all.timed.phases : rank.all.phases;
    for (const auto& entry : largest(totals, kMostPhases)) phases_.push_back(entry.first);
    if (totals.size() > phases_.size()) phases_.emplace_back("(more phases)");
  }

  const std::vector<std::string>& phases() const { return phases_; }

  // Of each `stride` steps the median and the slowest, and all that are `wanted`.
  void write_points(JsonWriter& json, const Recording& recording, std::size_t first_place,
                    std::size_t stride, const std::set<std::int64_t>& wanted) const {
    std::vector<std::pair<Nanos, std::size_t>> times;
    std::vector<std::size_t> chosen;
    for (std::size_t first = 0; first < recording.steps.size(); first += stride) {
      times.clear();
      chosen.clear();
      for (std::size_t i = first; i < std::min(first + stride, recording.steps.size()); ++i) {
        Nanos total = 0;
        visit_phases(recording, recording.steps[i],
                     [&](NameId /*name*/, Nanos ns) { total += ns; });
        if (total == 0) continue;
        times.emplace_back(total, i);
        if (i == 0 || i + 1 == recording.steps.size() || wanted.contains(recording.steps[i].step))
          chosen.push_back(i);
      }
      if (times.empty()) continue;
      const auto middle = times.begin() + (std::ssize(times) - 1) / 2;
      std::ranges::nth_element(times, middle);
      const std::size_t typical = middle->second;
      chosen.insert(chosen.end(), {typical, std::ranges::max(times).second});
      std::ranges::sort(chosen);
      chosen.erase(std::unique(chosen.begin(), chosen.end()), chosen.end());
      for (const std::size_t i : chosen)
        write_point(json, recording, i, first_place + i, i == typical);
    }
  }

 private:
  template <typename Visit>
  void visit_phases(const Recording& recording, const Step& step, Visit&& visit) const {
    if (!by_device_) return for_each_phase(recording, step, visit);
    if (step.clock != Clock::kPending) recording.for_each_timed_phase(step, visit);
  }

  // [place, step, whether it is typical of its stretch, each phase's time...]
  void write_point(JsonWriter& json, const Recording& recording, std::size_t index,
                   std::size_t place, bool typical) const {
    const Step& step = recording.steps[index];
    std::vector<std::int64_t> row = {static_cast<std::int64_t>(place), step.step, typical ? 1 : 0};
    const std::size_t first_phase = row.size();
    row.resize(first_phase + phases_.size());
    visit_phases(recording, step, [&](NameId name, Nanos ns) {
      const auto column = static_cast<std::size_t>(
          std::ranges::find(phases_, recording.names[name]) - phases_.begin());
      row[std::min(first_phase + column, row.size() - 1)] += ns;
    });
    json.values(row);
  }

  bool by_device_;
  std::vector<std::string> phases_;
};

// The steps that the page marks: the costliest incidents, and the edges of windows.
std::set<std::int64_t> marked_steps(const Report& report, const RankDigest& rank, int attempt) {
  constexpr std::size_t kMost = 300;
  std::vector<const Incident*> own;
  for (const Incident& incident : report.incidents) {
    if (incident.rank == rank.rank && incident.attempt == attempt) own.push_back(&incident);
  }
  std::ranges::sort(own, std::greater{}, &Incident::excess_ns);
  std::set<std::int64_t> steps;
  for (std::size_t i = 0; i < std::min(own.size(), kMost); ++i) steps.insert(own[i]->step);
  for (const WindowDigest& window : rank.windows) {
    if (window.attempt != attempt || steps.size() >= 2 * kMost) continue;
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
