#include "analysis/step_straggler.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "analysis/ranking.hpp"
#include "base/units.hpp"
#include "format/slowness.hpp"

namespace stepscope {
namespace {

// A rank is late for good if it is in this share of a stretch, which has so many steps or is the
// whole attempt.
constexpr double kMostOfTheTime = 0.8;
constexpr double kLongStretch = 20;
constexpr double kFewestStepsLate = 5;

// Which phases count as a rank's own work. The later ones serve where waits can hide in passes.
enum class Measure { kAll, kBeforeBackward, kOutsideTheModel };

bool counts(Measure measure, std::string_view phase) {
  const auto is_any = [&](std::initializer_list<NameId> names) {
    return std::ranges::any_of(names, [&](NameId name) { return kBuiltinNames.at(name) == phase; });
  };
  // These have findings of their own, and are often one rank's duty.
  if (is_any({kEval, kCheckpoint, kCompile})) return false;
  if (measure != Measure::kAll && is_any({kBackward, kReplay})) return false;
  return measure != Measure::kOutsideTheModel || !is_any({kForward, kOptimizer});
}

struct Peer {
  const RankDigest* rank;
  const Blocks* blocks;
};

// Ranks that do the same work, attempt by attempt. A pipeline's stages differ by design.
std::vector<std::vector<Peer>> like_ranks(std::span<const RankDigest> ranks) {
  std::map<std::pair<std::size_t, std::string>, std::vector<Peer>> groups;
  for (const RankDigest& rank : ranks) {
    for (std::size_t i = 0; i < rank.attempts.size(); ++i) {
      const AttemptDigest& attempt = rank.attempts[i];
      const auto stage = attempt.facts.text(format::fact::kPipelineStage);
      const bool unknown_role = !stage && attempt.facts.contains(format::fact::kPointToPoint);
      if (attempt.course.steps < kStepsToJudge || unknown_role) continue;
      groups[{rank.attempts.size() - i, stage.value_or("")}].push_back(
          {&rank, &attempt.course.blocks});
    }
  }
  std::vector<std::vector<Peer>> found;
  for (auto& [key, peers] : groups) {
    if (peers.size() > 1) found.push_back(std::move(peers));
  }
  return found;
}

struct Late {
  const RankDigest* rank = nullptr;
  double ns = 0;  // in all
  double steps = 0;
  std::optional<std::int64_t> from_step;  // unless from the start
  std::string phase;
};

// Lays the blocks of like ranks side by side, at the size of the coarsest.
class Comparison {
 public:
  Comparison(std::span<const Peer> peers, Measure measure) : peers_(peers), measure_(measure) {
    for (const Peer& peer : peers) shift_ = std::max(shift_, peer.blocks->shift);
    for (std::size_t i = 0; i < peers.size(); ++i) add(i);
    std::erase_if(columns_, [](const auto& column) { return column.second.size() < 2; });
    lateness_.resize(peers.size());
    for (const auto& [block, cells] : columns_) compare(block, cells);
  }

  std::optional<Late> lateness_of(std::size_t peer) const {
    const std::span<const Lateness> all = lateness_[peer];
    const std::span<const Lateness> stretch = worst_stretch(all);
    Late late{peers_[peer].rank, 0, 0, {}, {}};
    double late_steps = 0;
    double all_steps = 0;
    for (const Lateness& block : all) all_steps += block.steps;
    for (const Lateness& block : stretch) {
      late.ns += block.ns * block.steps;
      late.steps += block.steps;
      if (block.is_late) late_steps += block.steps;
    }
    const bool whole = late.steps >= kMostOfTheTime * all_steps;
    if (late_steps < std::max(kMostOfTheTime * late.steps, whole ? kFewestStepsLate : kLongStretch))
      return std::nullopt;
    if (!whole) late.from_step = stretch.front().block * (std::int64_t{1} << shift_);
    late.phase = phase_of(peer, stretch.front().block, stretch.back().block);
    return late;
  }

 private:
  struct Cell {
    std::size_t peer;
    double steps = 0;
    double ns = 0;
    double own_ns = 0;
  };
  struct Lateness {
    std::int64_t block;
    double steps;
    double ns;  // in a step
    bool is_late;
  };

  std::int64_t place_of(const Blocks& blocks, std::size_t index) const {
    return (blocks.first + static_cast<std::int64_t>(index)) >> (shift_ - blocks.shift);
  }

  void add(std::size_t peer) {
    const Blocks& blocks = *peers_[peer].blocks;
    std::vector<bool> counted;
    for (const std::string& phase : blocks.phases) counted.push_back(counts(measure_, phase));
    for (std::size_t i = 0; i < blocks.blocks.size(); ++i) {
      if (blocks.blocks[i].steps == 0) continue;
      std::vector<Cell>& cells = columns_[place_of(blocks, i)];
      if (cells.empty() || cells.back().peer != peer) cells.push_back({peer});
      cells.back().steps += blocks.blocks[i].steps;
      cells.back().ns += blocks.blocks[i].ns;
      for (std::size_t phase = 0; phase < counted.size(); ++phase) {
        if (counted[phase]) cells.back().own_ns += blocks.own_ns(i, phase);
      }
    }
  }

  // A rank is late by as much as it both works longer than the typical one and waits less.
  // Ranks that share no collective do only the first.
  void compare(std::int64_t block, std::span<const Cell> cells) {
    const auto work = [](const Cell& cell) { return cell.own_ns / cell.steps; };
    const auto haste = [](const Cell& cell) { return (cell.own_ns - cell.ns) / cell.steps; };
    const double usual_work = lower_median(cells, work);
    const double usual_haste = lower_median(cells, haste);
    for (const Cell& cell : cells) {
      const double ns = std::min(work(cell) - usual_work, haste(cell) - usual_haste);
      const bool is_late =
          ns >= std::max<double>(kFindingThreshold * cell.ns / cell.steps, kMillisecond);
      lateness_[cell.peer].push_back({block, cell.steps, ns, is_late});
    }
  }

  template <typename Items, typename Figure>
  static double lower_median(const Items& items, Figure figure) {
    std::vector<double> values(items.size());
    std::ranges::transform(items, values.begin(), figure);
    const auto middle = values.begin() + (std::ssize(values) - 1) / 2;
    std::ranges::nth_element(values, middle);
    return *middle;
  }

  // That in which late steps outnumber the others most.
  static std::span<const Lateness> worst_stretch(std::span<const Lateness> all) {
    std::span<const Lateness> best;
    double best_lead = 0;
    double lead = 0;
    for (std::size_t first = 0, i = 0; i < all.size(); ++i) {
      if (lead <= 0) {
        first = i;
        lead = 0;
      }
      lead += all[i].is_late ? all[i].steps : -all[i].steps;
      if (lead <= best_lead) continue;
      best_lead = lead;
      best = all.subspan(first, i + 1 - first);
    }
    return best;
  }

  double mean_of(const Peer& peer, std::string_view phase, std::int64_t first,
                 std::int64_t last) const {
    const Blocks& blocks = *peer.blocks;
    const auto column =
        static_cast<std::size_t>(std::ranges::find(blocks.phases, phase) - blocks.phases.begin());
    double ns = 0;
    double steps = 0;
    for (std::size_t i = 0; column < blocks.phases.size() && i < blocks.blocks.size(); ++i) {
      if (place_of(blocks, i) < first || place_of(blocks, i) > last) continue;
      ns += blocks.own_ns(i, column);
      steps += blocks.blocks[i].steps;
    }
    return steps > 0 ? ns / steps : 0;
  }

  std::string phase_of(std::size_t late, std::int64_t first, std::int64_t last) const {
    constexpr std::size_t kEnoughPeers = 16;
    std::vector<Peer> some;
    for (std::size_t i = 0; i < peers_.size(); i += peers_.size() / kEnoughPeers + 1)
      some.push_back(peers_[i]);
    return std::ranges::max(peers_[late].blocks->phases, {}, [&](const std::string& phase) {
      const auto mean = [&](const Peer& peer) { return mean_of(peer, phase, first, last); };
      return counts(measure_, phase) ? mean(peers_[late]) - lower_median(some, mean) : 0;
    });
  }

  std::span<const Peer> peers_;
  Measure measure_;
  int shift_ = 0;
  std::map<std::int64_t, std::vector<Cell>> columns_;
  std::vector<std::vector<Lateness>> lateness_;  // of each peer, by block
};

std::vector<Late> late_among(std::span<const Peer> peers) {
  std::vector<Late> found;
  const bool hidden =
      std::ranges::all_of(peers, [](const Peer& peer) { return peer.blocks->hides_waits; });
  for (const Measure measure :
       {Measure::kAll, Measure::kBeforeBackward, Measure::kOutsideTheModel}) {
    const Comparison comparison(peers, measure);
    for (std::size_t i = 0; i < peers.size(); ++i) {
      if (auto late = comparison.lateness_of(i)) found.push_back(std::move(*late));
    }
    if (!found.empty() || !hidden) break;
  }
  return found;
}

std::string name_late_ranks(std::span<const RankDigest> ranks, const Affected& late) {
  if (late.ranks.size() == 1)
    return fmt::format("R{} arrives", rank_and_host(*late.worst).substr(1));
  std::set<std::optional<std::string>> hosts;
  for (const RankDigest& rank : ranks) {
    if (std::ranges::binary_search(late.ranks, rank.rank))
      hosts.insert(rank.latest().facts.text(format::fact::kHost));
  }
  const auto& host = *hosts.begin();
  return fmt::format("R{}{} arrive", format_ranks(late.ranks).substr(1),
                     hosts.size() == 1 && host ? ", all on " + *host + "," : "");
}

}  // namespace

std::string advise_on_late_phase(const RankDigest& rank, std::string_view phase) {
  const auto is = [&](NameId name) { return phase == kBuiltinNames.at(name); };
  return fmt::format(
      "It is in `{}` that {} takes longer. Check {}.", phase, rank_and_host(rank),
      is(kData) ? "its share of the data, its storage and the cores of its loader"
      : is(kForward) || is(kBackward)
          ? "that its batches are no larger, its device's clocks, and who shares its cores"
          : "what it alone does there, such as logging, and who shares its cores");
}

std::optional<Finding> find_step_straggler(std::span<const RankDigest> ranks) {
  std::map<const RankDigest*, Late> worst;
  std::map<const RankDigest*, double> costs;
  for (const std::vector<Peer>& peers : like_ranks(ranks)) {
    for (Late& late : late_among(peers)) {
      costs[late.rank] += late.ns / static_cast<double>(judged_part(*late.rank).duration_ns);
      if (Late& known = worst[late.rank]; late.ns > known.ns) known = std::move(late);
    }
  }
  const Affected affected =
      find_latest(ranks, [&](const RankDigest& rank) { return costs[&rank]; });
  if (affected.worst == nullptr) return std::nullopt;
  const Late& late = worst[affected.worst];
  Finding finding = affected.finding(
      "straggler", late.phase,
      fmt::format("{} last at collectives{}, by {} a step, and the others wait: {} of step time.",
                  name_late_ranks(ranks, affected),
                  late.from_step ? fmt::format(" from step {} on", *late.from_step) : "",
                  format_duration(std::llround(late.ns / late.steps)),
                  format_percent(affected.cost)),
      advise_on_late_phase(*affected.worst, late.phase));
  finding.from_step = late.from_step;
  return finding;
}

std::optional<Finding> find_recurring_straggler(std::span<const RankDigest> ranks,
                                                std::span<const Incident> incidents) {
  constexpr std::int64_t kOften = 3;
  std::set<std::tuple<int, std::int64_t, int>> awaited;
  for (const Incident& incident : incidents) {
    if (!incident.peer) continue;
    for (const std::int64_t step : {incident.step, incident.step - 1})
      awaited.insert({incident.attempt, step, *incident.peer});
  }
  struct Delays {
    std::int64_t count = 0;
    Totals<Nanos> phases;
  };
  std::map<int, Delays> delays;
  for (const Incident& incident : incidents) {
    if (incident.waited || !counts(Measure::kAll, incident.phase) ||
        incident.phase == kBuiltinNames[kGc] ||
        !awaited.contains({incident.attempt, incident.step, incident.rank})) {
      continue;
    }
    ++delays[incident.rank].count;
    delays[incident.rank].phases.add(incident.phase,
                                     std::min(incident.excess_ns, format::PhaseTime::kMaxNs));
  }
  const Affected affected = find_latest(ranks, [&](const RankDigest& rank) {
    const Delays& own = delays[rank.rank];
    return own.count < kOften ? 0 : fraction(own.phases.sum(), judged_part(rank).duration_ns);
  });
  // Ranks that take turns are not at fault themselves.
  if (affected.worst == nullptr || 2 * affected.ranks.size() > ranks.size()) return std::nullopt;
  const Delays& own = delays[affected.worst->rank];
  const std::string phase =
      std::ranges::max(own.phases, {}, &Totals<Nanos>::value_type::second).first;
  return affected.finding(
      "straggler", phase,
      fmt::format("{} last at collectives in {}, and the others wait: {} of step time.",
                  name_late_ranks(ranks, affected), counted(own.count, "slow step"),
                  format_percent(affected.cost)),
      advise_on_late_phase(*affected.worst, phase));
}

std::string straggler_blind_spot(std::span<const RankDigest> ranks) {
  const auto is_judged = [](const RankDigest& rank) {
    return rank.latest().course.steps >= kStepsToJudge;
  };
  if (std::ranges::count_if(ranks, is_judged) < 2) return "";
  const auto groups = like_ranks(ranks);
  if (groups.empty()) {
    return "Cannot tell whether a rank straggles: these ranks form a pipeline, and no two are "
           "known "
           "to do the same work.";
  }
  const auto sees_no_wait = [](const Peer& peer) {
    return peer.blocks->hides_waits &&
           std::ranges::count(peer.blocks->phases, kBuiltinNames[kBackward]) > 0 &&
           std::ranges::all_of(peer.blocks->blocks,
                               [](const Blocks::Block& block) { return block.wait_ns == 0; });
  };
  const auto has_window = [](const RankDigest& rank) { return rank.traces != nullptr; };
  if (!std::ranges::all_of(groups.front(), sees_no_wait) || std::ranges::all_of(ranks, has_window))
    return "";
  return "Cannot tell whether a rank straggles in `backward`: no wait for other ranks was seen "
         "there. A window on all ranks, as from `stepscope capture`, shows their collectives.";
}

}  // namespace stepscope
