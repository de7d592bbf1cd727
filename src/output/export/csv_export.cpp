#include <fmt/format.h>

#include <map>

#include "base/text.hpp"
#include "output/export/export.hpp"
#include "output/json/step_figures.hpp"

namespace stepscope {
namespace {

// A column's heading begins with its group, so a spreadsheet never takes a name for a formula.
std::string heading(std::string_view group, std::string_view name) {
  std::string text = fmt::format("{}.{}", group, printable(name));
  if (text.find_first_of(",;\"") == std::string::npos) return text;
  return fmt::format("\"{}\"", fmt::join(split(text, '"'), "\"\""));
}

// The columns of all recordings, grouped as in the JSON: phases, then each kind of figure.
class Columns {
 public:
  // By group and NameId: the column of a recording's figure.
  using Places = std::vector<std::vector<std::size_t>>;

  static std::size_t group_of(Figure::Kind kind) { return 1 + static_cast<std::size_t>(kind); }

  void learn(const Recording& recording) {
    std::vector<std::vector<bool>> used(kGroups, std::vector<bool>(recording.names.size()));
    for (const auto time : recording.phase_times) used[0][time.name()] = true;
    for (const Figure& figure : recording.figures) {
      if (figure.is_listed()) used[group_of(figure.kind)][figure.name] = true;
    }
    for_each_name(recording, [&](std::size_t group, std::size_t id) {
      if (used[group][id]) columns_.try_emplace({group, recording.names[id]});
    });
  }

  // Writes the headings, and with that fixes the order.
  std::size_t write_headings(Output& output) {
    std::size_t count = 0;
    for (auto& [key, place] : columns_) {
      place = count++;
      const auto group = key.first == 0 ? "phases" : kFigureGroups.at(key.first - 1).second;
      output.print(",{}", heading(group, key.second));
    }
    return count;
  }

  Places places(const Recording& recording) const {
    Places places(kGroups, std::vector<std::size_t>(recording.names.size()));
    for_each_name(recording, [&](std::size_t group, std::size_t id) {
      const auto found = columns_.find({group, recording.names[id]});
      if (found != columns_.end()) places[group][id] = found->second;
    });
    return places;
  }

  std::size_t phase_count() const {
    return static_cast<std::size_t>(
        std::distance(columns_.begin(), columns_.lower_bound({1, std::string()})));
  }

 private:
  static constexpr std::size_t kGroups = 1 + kFigureGroups.size();

  template <typename Visit>
  static void for_each_name(const Recording& recording, Visit&& visit) {
    for (std::size_t group = 0; group < kGroups; ++group) {
      for (std::size_t id = 0; id < recording.names.size(); ++id) visit(group, id);
    }
  }

  std::map<std::pair<std::size_t, std::string>, std::size_t> columns_;
};

}  // namespace

void write_csv(const Report& report, StepRange range, Output& output) {
  Columns columns;
  for (const auto& recordings : report.recordings) {
    for (const Recording& recording : recordings) columns.learn(recording);
  }
  output.write("rank,attempt,step,stage,profiled,start_ns,duration_ns");
  std::vector<std::string> cells(columns.write_headings(output));
  output.write("\n");

  const std::size_t phase_count = columns.phase_count();
  for (std::size_t i = 0; i < report.ranks.size(); ++i) {
    for (const Recording& recording : report.recordings[i]) {
      const std::string stage = recording.stage();
      const auto places = columns.places(recording);
      for (const Step& step : recording.steps) {
        if (!range.contains(step.step)) continue;
        // A phase that did not occur took no time; any other figure is unknown.
        for (std::size_t place = 0; place < cells.size(); ++place) {
          cells[place] = place < phase_count ? "0" : "";
        }
        for_each_phase(recording, step,
                       [&](NameId name, Nanos ns) { cells[places[0][name]] = fmt::to_string(ns); });
        for (const Figure& figure : recording.figures_of(step)) {
          if (!figure.is_listed()) continue;
          cells[places[Columns::group_of(figure.kind)][figure.name]] =
              fmt::to_string(figure.number);
        }
        output.print("{},{},{},{},{},{},{}", report.ranks[i].rank, recording.attempt, step.step,
                     stage, (step.flags & format::kProfiled) != 0, step.start_ns, step.duration_ns);
        for (const std::string& cell : cells) output.print(",{}", cell);
        output.write("\n");
      }
    }
  }
}

}  // namespace stepscope
