#include "analysis/digest/memory_digest.hpp"

#include <algorithm>
#include <array>
#include <map>

namespace stepscope {
namespace {

// Memory swings within a step and an epoch, so each quarter of the samples counts by its lowest
// point. A leak raises all of these; a cache that fills, or one large allocation, does not.
class TrendFinder {
 public:
  // The first pass counts the samples, and the second adds them.
  void count() { ++count_; }

  void add(const model::MemorySample& sample) {
    const Point point{
        sample.time_ns, static_cast<double>(sample.step),
        static_cast<double>(sample.used) + static_cast<double>(sample.loader_workers.value_or(0))};
    if (added_ == 0) first_ns_ = point.time_ns;
    last_ns_ = point.time_ns;
    const bool begins_part = parts_ < kParts && added_ == count_ * parts_ / kParts;
    if (begins_part) ++parts_;
    ++added_;
    Point& lowest = lowest_.at(parts_ - 1);
    if (begins_part || point.bytes < lowest.bytes) lowest = point;
  }

  std::optional<MemoryTrend> finish() const {
    constexpr double kLeastGrowth = 32 << 20;
    if (count_ < 2 * kParts) return std::nullopt;
    const double growth = lowest_.back().bytes - lowest_.front().bytes;
    const auto seconds =
        static_cast<double>(lowest_.back().time_ns - lowest_.front().time_ns) / kSecond;
    const double steps = lowest_.back().step - lowest_.front().step;
    if (seconds <= 0) return std::nullopt;
    bool throughout = growth >= kLeastGrowth;
    for (std::size_t part = 1; part < kParts; ++part) {
      throughout = throughout && lowest_.at(part).bytes - lowest_.at(part - 1).bytes >= growth / 10;
    }
    return MemoryTrend{growth / seconds, steps > 0 ? std::optional(growth / steps) : std::nullopt,
                       throughout, growth, last_ns_ - first_ns_};
  }

 private:
  static constexpr std::size_t kParts = 4;

  struct Point {
    Nanos time_ns;
    double step;
    double bytes;
  };

  std::size_t count_ = 0;
  std::size_t added_ = 0;
  std::size_t parts_ = 0;  // that have begun
  Nanos first_ns_ = 0;
  Nanos last_ns_ = 0;
  std::array<Point, kParts> lowest_{};
};

MemoryDigest& digest_of(std::vector<MemoryDigest>& places, const std::string& place) {
  const auto known = std::ranges::find(places, place, &MemoryDigest::place);
  if (known != places.end()) return *known;
  return *places.insert(place == "host" ? places.begin() : places.end(), {place});
}

}  // namespace

std::optional<Nanos> MemoryDigest::runs_out_in() const {
  if (!trend || !trend->rises || !trend->has_lasted() || !headroom) return std::nullopt;
  constexpr double kFarthest = 1e18;
  return static_cast<Nanos>(
      std::min(static_cast<double>(*headroom) / trend->bytes_per_second * kSecond, kFarthest));
}

void MemoryDigest::add(const model::MemorySample& sample) {
  peak = std::max({peak, sample.peak.value_or(0), sample.used});
  last = sample.used;
  peak_beside = std::max({peak_beside, sample.loader_workers, sample.reserved});
  headroom = sample.headroom;
  retries = sample.retries;
}

void add_memory(std::vector<MemoryDigest>& places, const Recording& recording,
                std::optional<Nanos> warmup_end_ns) {
  const auto is_steady = [&](const model::MemorySample& sample) {
    return warmup_end_ns && sample.time_ns >= *warmup_end_ns &&
           sample.time_ns <= recording.steps.back().end_ns();
  };
  std::map<std::string, TrendFinder> trends;
  for (const model::MemorySample& sample : recording.memory) {
    digest_of(places, sample.place).add(sample);
    if (is_steady(sample)) trends[sample.place].count();
  }
  for (const model::MemorySample& sample : recording.memory) {
    if (is_steady(sample)) trends[sample.place].add(sample);
  }
  for (const auto& [place, finder] : trends) {
    if (const auto trend = finder.finish()) digest_of(places, place).trend = trend;
  }
}

}  // namespace stepscope
