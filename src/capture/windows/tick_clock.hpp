// The cheapest clock there is. Two reads of the system's would cost more than all else that is
// done for an operator.
#pragma once

#include <cstdint>

#include "base/clock.hpp"
#include "base/files.hpp"

namespace stepscope {

using Ticks = std::int64_t;

// Only where the kernel itself trusts the counter to be steady, and the same on all cores.
inline bool counter_is_sound() {
  const auto source =
      read_small_file("/sys/devices/system/clocksource/clocksource0/current_clocksource");
  return source == "tsc\n" || source == "arch_sys_counter\n";
}

inline Ticks read_ticks(bool from_counter) noexcept {
#if defined(__x86_64__)
  if (from_counter) return static_cast<Ticks>(__builtin_ia32_rdtsc());
#elif defined(__aarch64__)
  if (from_counter) {
    Ticks ticks = 0;
    asm volatile("mrs %0, cntvct_el0" : "=r"(ticks));
    return ticks;
  }
#endif
  return monotonic_ns();
}

// Turns ticks into Unix nanoseconds, by a line through readings at a window's start and end.
struct TickScale {
  struct Reading {
    Ticks ticks = 0;
    Nanos ns = 0;  // monotonic
  };

  // The best of a few, since the thread may lose its core between the two clocks.
  static Reading read(bool from_counter) {
    Reading best;
    Nanos narrowest = kSecond * 3600;
    for (int i = 0; i < 3; ++i) {
      const Nanos before = monotonic_ns();
      const Ticks ticks = read_ticks(from_counter);
      const Nanos width = monotonic_ns() - before;
      if (width < narrowest) best = {ticks, before + (narrowest = width) / 2};
    }
    return best;
  }

  TickScale(Reading first, Reading last)
      : origin(first.ticks),
        origin_ns(first.ns + (wall_ns() - monotonic_ns())),
        ns_per_tick(static_cast<double>(last.ns - first.ns) /
                    static_cast<double>(std::max<Ticks>(last.ticks - first.ticks, 1))) {}

  Nanos operator()(Ticks ticks) const {
    return origin_ns + static_cast<Nanos>(static_cast<double>(ticks - origin) * ns_per_tick);
  }

  Ticks origin;
  Nanos origin_ns;
  double ns_per_tick;
};

}  // namespace stepscope
