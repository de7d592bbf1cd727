#include "analysis/report.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "analysis/verdict.hpp"
#include "base/units.hpp"
#include "format/reader.hpp"
#include "stepscope/error.hpp"

namespace stepscope {
namespace {

// Leaves out what `stepscope run` recorded before the script opened its own Run.
void drop_replaced(std::vector<Recording>& recordings) {
  std::int64_t steps = 0;
  for (const Recording& recording : recordings) {
    if (recording.replaced) steps += std::ssize(recording.steps);
  }
  if (std::ranges::all_of(recordings, &Recording::replaced)) return;
  std::erase_if(recordings, [](const Recording& recording) { return recording.replaced; });
  if (steps > 0) {
    recordings.back().warnings.push_back(
        fmt::format("left out: {} found before the script opened its own Run",
                    counted(steps, "automatic step")));
  }
}

// Judged by the attempt that began last, since an elastic job may have shrunk.
std::vector<int> find_missing_ranks(const std::vector<RankDigest>& ranks) {
  const auto began = [](const RankDigest& rank) {
    const Facts& facts = rank.latest().facts;
    return static_cast<double>(facts.number(format::fact::kProcessStart).value_or(0)) +
           static_cast<double>(facts.number(format::fact::kWallOffset).value_or(0));
  };
  const Facts& newest = std::ranges::max_element(ranks, {}, began)->latest().facts;
  const auto world_size = std::min<std::int64_t>(
      newest.number(format::fact::kWorldSize).value_or(ranks.back().rank + 1), format::kMaxRanks);
  std::vector<int> missing;
  for (int rank = 0; rank < world_size; ++rank) {
    if (!std::ranges::binary_search(ranks, rank, {}, &RankDigest::rank)) missing.push_back(rank);
  }
  return missing;
}

// One line for each distinct warning, with the ranks that have it.
std::vector<std::string> merge_warnings(const std::vector<RankDigest>& ranks) {
  std::map<std::string_view, std::vector<int>> ranks_of;
  std::vector<std::string_view> order;
  for (const RankDigest& rank : ranks) {
    for (const std::string& warning : rank.warnings) {
      std::vector<int>& sharing = ranks_of[warning];
      if (sharing.empty()) order.emplace_back(warning);
      if (sharing.empty() || sharing.back() != rank.rank) sharing.push_back(rank.rank);
    }
  }
  std::vector<std::string> merged;
  merged.reserve(order.size());
  for (const std::string_view warning : order) {
    merged.push_back(fmt::format("{}: {}", format_ranks(ranks_of[warning]), warning));
  }
  return merged;
}

}  // namespace

Report analyse(const Sources& sources, Detail detail) {
  Report report;
  report.paths = sources.paths;
  for (const auto& [rank, dir] : sources.ranks) {
    auto recordings = read_rank(dir, detail == Detail::kSpans ? WithSpans::kYes : WithSpans::kNo);
    if (recordings.empty()) throw Error(dir.string() + " was emptied while it was being read");
    drop_replaced(recordings);
    report.ranks.push_back(digest_rank(rank, dir, recordings));
    if (detail != Detail::kDigests) report.recordings.push_back(std::move(recordings));
  }
  conclude(report);
  return report;
}

void conclude(Report& report) {
  report.missing_ranks = find_missing_ranks(report.ranks);
  report.warnings = merge_warnings(report.ranks);
  for (const auto find : {find_input_bound, find_memory_growth}) {
    if (auto finding = find(report.ranks)) report.findings.push_back(std::move(*finding));
  }
  std::ranges::stable_sort(report.findings, std::greater{}, &Finding::cost_fraction);
  give_verdict(report);
}

}  // namespace stepscope
