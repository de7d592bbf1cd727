#include "analysis/digest/memory_digest.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <map>

#include "base/text.hpp"

namespace stepscope {
namespace {

using format::MemorySample;

struct MemoryPoint {
  Nanos time_ns;
  double step;
  double bytes;
};

std::optional<std::int64_t> if_known(std::int64_t amount) {
  return amount < 0 ? std::nullopt : std::optional(amount);
}

// Memory swings within a step and an epoch, so each quarter of the time counts by its lowest
// point. A leak raises all of these; a cache that fills, or one large allocation, does not.
std::optional<MemoryTrend> find_trend(std::span<const MemoryPoint> points) {
  constexpr std::size_t kParts = 4;
  constexpr double kLeastGrowth = 32 << 20;
  if (points.size() < 2 * kParts) return std::nullopt;
  std::array<MemoryPoint, kParts> floors{};
  for (std::size_t part = 0; part < kParts; ++part) {
    const std::size_t first = points.size() * part / kParts;
    const std::size_t end = points.size() * (part + 1) / kParts;
    floors.at(part) = std::ranges::min(points.subspan(first, end - first), {}, &MemoryPoint::bytes);
  }
  const double growth = floors.back().bytes - floors.front().bytes;
  const auto seconds =
      static_cast<double>(floors.back().time_ns - floors.front().time_ns) / kSecond;
  const double steps = floors.back().step - floors.front().step;
  if (seconds <= 0) return std::nullopt;
  bool throughout = growth >= kLeastGrowth;
  for (std::size_t part = 1; part < kParts; ++part) {
    throughout = throughout && floors.at(part).bytes - floors.at(part - 1).bytes >= growth / 10;
  }
  return MemoryTrend{growth / seconds, steps > 0 ? std::optional(growth / steps) : std::nullopt,
                     throughout, growth, points.back().time_ns - points.front().time_ns};
}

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

void add_memory(std::vector<MemoryDigest>& places, const Recording& recording,
                std::span<const Step> steady) {
  const Nanos from = steady.empty() ? 0 : steady.front().start_ns;
  const Nanos to = steady.empty() ? 0 : steady.back().start_ns + steady.back().duration_ns;
  std::map<std::string, std::vector<MemoryPoint>> series;
  for (const MemorySample& sample : recording.memory) {
    const std::string place =
        valid_utf8({sample.place.data(), ::strnlen(sample.place.data(), sample.place.size())});
    MemoryDigest& digest = digest_of(places, place);
    digest.peak = std::max({digest.peak, sample.peak, sample.used});
    digest.last = sample.used;
    digest.peak_beside = std::max(digest.peak_beside, if_known(sample.beside));
    digest.headroom = if_known(sample.headroom);
    digest.retries = if_known(sample.retries);
    if (sample.time_ns < from || sample.time_ns > to) continue;
    const double workers =
        digest.is_host() ? static_cast<double>(std::max<std::int64_t>(sample.beside, 0)) : 0;
    series[place].push_back({sample.time_ns, static_cast<double>(sample.step),
                             static_cast<double>(sample.used) + workers});
  }
  for (const auto& [place, points] : series) {
    if (const auto trend = find_trend(points)) digest_of(places, place).trend = trend;
  }
}

}  // namespace stepscope
