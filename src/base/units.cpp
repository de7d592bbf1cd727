#include "base/units.hpp"

#include <fmt/format.h>

#include <cmath>

namespace stepscope {
namespace {

std::string with_commas(std::string digits) {
  for (auto at = std::ssize(digits) - 3; at > 0; at -= 3) {
    digits.insert(static_cast<std::size_t>(at), ",");
  }
  return digits;
}

}  // namespace

std::string format_amount(double amount) {
  if (amount >= 99.95) return with_commas(fmt::format("{:.0f}", amount));
  if (amount >= 9.995) return fmt::format("{:.1f}", amount);
  return amount >= 0.9995 ? fmt::format("{:.2f}", amount) : fmt::format("{:.3g}", amount);
}

std::string format_duration(Nanos ns) {
  constexpr Nanos kMinute = 60 * kSecond;
  constexpr Nanos kHour = 60 * kMinute;
  const auto exact = static_cast<double>(ns);
  if (ns < 1000) return fmt::format("{} ns", ns);
  if (exact < 999.5e3) return format_amount(exact / 1e3) + " µs";
  if (exact < 999.5e6) return format_amount(exact / 1e6) + " ms";
  if (ns < 2 * kMinute) return format_amount(exact / 1e9) + " s";
  if (ns < kHour) return fmt::format("{} min {:02} s", ns / kMinute, ns % kMinute / kSecond);
  return fmt::format("{} h {:02} min", ns / kHour, ns % kHour / kMinute);
}

std::string format_count(std::int64_t count) { return with_commas(std::to_string(count)); }

std::string format_bytes(std::int64_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  auto amount = static_cast<double>(bytes);
  for (const char* unit : {"KiB", "MiB", "GiB"}) {
    amount /= 1024;
    if (amount < 1023.5) return fmt::format("{} {}", format_amount(amount), unit);
  }
  return format_amount(amount / 1024) + " TiB";
}

std::string format_percent(double fraction) {
  const double percent = 100 * fraction;
  if (percent > 0 && percent < 0.05) return "<0.1%";
  return fmt::format("{:.{}f}%", percent, percent > 0 && percent < 0.95 ? 1 : 0);
}

std::string counted(std::int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", with_commas(std::to_string(count)), noun, count == 1 ? "" : "s");
}

std::string format_ranks(std::span<const int> ranks) {
  constexpr int kMostRanges = 6;
  std::string text = ranks.size() == 1 ? "rank" : "ranks";
  std::size_t first = 0;
  for (int ranges = 0; first < ranks.size() && ranges < kMostRanges; ++ranges) {
    std::size_t last = first;
    while (last + 1 < ranks.size() && ranks[last + 1] == ranks[last] + 1) ++last;
    text += fmt::format("{} {}", ranges == 0 ? "" : ",", ranks[first]);
    if (last > first) text += fmt::format("-{}", ranks[last]);
    first = last + 1;
  }
  if (first < ranks.size()) text += fmt::format(" and {} more", ranks.size() - first);
  return text;
}

}  // namespace stepscope
