#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>

#include "output/html/series.hpp"

namespace stepscope::html {
namespace {

using CurvePoint = std::array<double, 2>;
using Curves = std::map<std::string, std::vector<CurvePoint>>;

// The lowest and the highest of each stretch, and the last.
void write_curves(JsonWriter& json, int rank, const Curves& curves, std::size_t most_curves) {
  constexpr std::size_t kStretches = 250;
  for (const auto& curve : curves) {
    if (most_curves-- == 0) break;
    const std::span<const CurvePoint> points = curve.second;
    const std::size_t stride = (points.size() + kStretches - 1) / kStretches;
    json.object([&] {
      json.key("rank").value(rank);
      json.key("name").value(curve.first);
      json.key("of").value(curves.size());
      json.key("points").array([&] {
        for (std::size_t first = 0; first < points.size(); first += stride) {
          const auto stretch = points.subspan(first, std::min(stride, points.size() - first));
          const auto [low, high] = std::ranges::minmax_element(
              stretch, {}, [](const CurvePoint& point) { return point[1]; });
          for (auto point = stretch.begin(); point != stretch.end(); ++point) {
            if (point == low || point == high || &*point == &points.back()) json.values(*point);
          }
        }
      });
    });
  }
}

}  // namespace

void write_memory_curves(JsonWriter& json, int rank, std::span<const Recording> attempts) {
  Curves curves;
  std::optional<double> origin;
  for (const Recording& recording : attempts) {
    const auto offset = static_cast<double>(recording.facts.wall_offset());
    for (const format::MemorySample& sample : recording.memory) {
      const double wall_ns = static_cast<double>(sample.time_ns) + offset;
      origin = origin.value_or(wall_ns);
      const std::string place(sample.place.data(),
                              ::strnlen(sample.place.data(), sample.place.size()));
      const auto add = [&](std::string_view what, std::int64_t bytes) {
        if (bytes < 0) return;
        curves[fmt::format("{} {}", place, what)].push_back(
            {std::round((wall_ns - *origin) / 1e6) / 1e3, static_cast<double>(bytes)});
      };
      add(place == "host" ? "resident" : "allocated", sample.used);
      add(place == "host" ? "loader workers" : "reserved", sample.beside);
    }
  }
  constexpr std::size_t kMostCurves = 8;
  write_curves(json, rank, curves, kMostCurves);
}

void write_metric_curves(JsonWriter& json, int rank, std::span<const Recording> attempts) {
  Curves curves;
  for (const Recording& recording : attempts) {
    std::vector<std::vector<CurvePoint>*> by_id(recording.names.size());
    for (const Figure& figure : recording.figures) {
      if (figure.kind != Figure::Kind::kMetric || !std::isfinite(figure.number)) continue;
      if (by_id[figure.name] == nullptr) by_id[figure.name] = &curves[recording.names[figure.name]];
      auto& points = *by_id[figure.name];
      const auto step = static_cast<double>(recording.steps[figure.step_index].step);
      // After a restart, the steps that are done again replace the earlier ones.
      while (!points.empty() && points.back()[0] >= step) points.pop_back();
      points.push_back({step, figure.number});
    }
  }
  constexpr std::size_t kMostCurves = 24;
  write_curves(json, rank, curves, kMostCurves);
}

}  // namespace stepscope::html
