#include "output/html/heat_map.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "analysis/digest/trace/trace_digest.hpp"
#include "base/arithmetic.hpp"
#include "format/slowness.hpp"

namespace stepscope::html {
namespace {

// Some steps of one rank.
struct Tile {
  std::int64_t first_step;
  int shift;  // It is 2^shift steps wide.
  double steps;
  double own_ns;  // in all of them
  double peak_ns;
};

void add_recorded(const Blocks& blocks, bool without_backward, std::vector<Tile>& tiles) {
  const auto backward = static_cast<std::size_t>(
      std::ranges::find(blocks.phases, kBuiltinNames[kBackward]) - blocks.phases.begin());
  for (std::size_t i = 0; i < blocks.blocks.size(); ++i) {
    const Blocks::Block& block = blocks.blocks[i];
    const double left_out =
        without_backward && backward < blocks.phases.size() ? blocks.own_ns(i, backward) : 0;
    if (block.peak_own_ns == 0) continue;
    tiles.push_back(
        {(blocks.first + static_cast<std::int64_t>(i)) * (std::int64_t{1} << blocks.shift),
         blocks.shift, block.steps, block.ns - block.wait_ns - left_out,
         block.peak_own_ns - left_out / std::max(block.steps, 1.F)});
  }
}

// The time in which any collective of a step was under way. Most of it is a wait.
std::map<std::int64_t, Nanos> time_in_collectives(const TraceDigest& trace) {
  std::vector<CollectiveCall> calls;
  for (const CollectiveSeries& series : trace.collectives)
    calls.insert(calls.end(), series.calls.begin(), series.calls.end());
  std::ranges::sort(calls, {}, &CollectiveCall::arrival_ns);
  std::map<std::int64_t, Nanos> times;
  Nanos covered = INT64_MIN;
  for (const CollectiveCall& call : calls) {
    if (!call.step || call.end_ns <= covered) continue;
    add_saturating(times[*call.step], call.end_ns - std::max(call.arrival_ns, covered));
    covered = call.end_ns;
  }
  return times;
}

void add_traced(const TraceDigest& trace, std::vector<Tile>& tiles) {
  auto waits = time_in_collectives(trace);
  for (const TraceStep& step : trace.steps) {
    const auto ns = static_cast<double>(std::max<Nanos>(step.duration_ns - waits[step.step], 1));
    if (format::is_step_number(step.step)) tiles.push_back({step.step, 0, 1, ns, ns});
  }
}

std::optional<std::int64_t> microseconds_of(const Tile& tile) {
  if (tile.peak_ns == 0) return std::nullopt;
  const double mean = tile.steps > 0 ? tile.own_ns / tile.steps : 0;
  const bool has_slow_step =
      tile.steps == 0 ||
      tile.peak_ns >= static_cast<double>(incident_threshold(std::llround(mean)));
  return std::llround((has_slow_step ? tile.peak_ns : mean) / 1e3);
}

}  // namespace

void write_heat_map(JsonWriter& json, const Report& report) {
  const bool without_backward = std::ranges::all_of(report.ranks, [](const RankDigest& rank) {
    return rank.latest().history.blocks.hides_all_waits();
  });
  std::vector<std::vector<Tile>> rows(report.ranks.size());
  std::int64_t first = INT64_MAX;
  std::int64_t last = INT64_MIN;
  int shift = 0;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    const RankDigest& rank = report.ranks[i];
    if (!rank.has_step_log && rank.traces) add_traced(*rank.traces, rows[i]);
    for (const AttemptDigest& attempt : rank.attempts)
      add_recorded(attempt.history.blocks, without_backward, rows[i]);
    for (const Tile& tile : rows[i]) {
      first = std::min(first, tile.first_step);
      last = std::max(last, tile.first_step);
      shift = std::max(shift, tile.shift);
    }
  }
  if (rows.size() < 2 || first > last) return json.value(std::nullopt);
  constexpr std::int64_t kMostCells = 170'000;
  const std::int64_t most_columns =
      std::clamp<std::int64_t>(kMostCells / std::ssize(rows), 8, Blocks::kMost);
  while ((last >> shift) - (first >> shift) >= most_columns) ++shift;

  json.object([&] {
    json.key("first_step").value((first >> shift) * (std::int64_t{1} << shift));
    json.key("width").value(std::int64_t{1} << shift);
    json.key("measure").value(!report.has_step_logs() ? "traced"
                              : without_backward      ? "before backward"
                                                      : "own");
    json.key("rows").array([&] {
      for (const std::vector<Tile>& tiles : rows) {
        std::vector<Tile> cells(static_cast<std::size_t>((last >> shift) - (first >> shift) + 1));
        for (const Tile& tile : tiles) {
          Tile& cell =
              cells[static_cast<std::size_t>((tile.first_step >> shift) - (first >> shift))];
          cell.steps += tile.steps;
          cell.own_ns += tile.own_ns;
          cell.peak_ns = std::max(cell.peak_ns, tile.peak_ns);
        }
        json.array([&] {
          for (const Tile& cell : cells) json.value(microseconds_of(cell));
        });
      }
    });
  });
}

}  // namespace stepscope::html
