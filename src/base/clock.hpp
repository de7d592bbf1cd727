#pragma once

#include <cstdint>
#include <ctime>

namespace stepscope {

using Nanos = std::int64_t;
inline constexpr Nanos kSecond = 1'000'000'000;
inline constexpr Nanos kMillisecond = kSecond / 1000;

inline Nanos read_clock(clockid_t clock) noexcept {
  timespec time;
  clock_gettime(clock, &time);
  return time.tv_sec * kSecond + time.tv_nsec;
}

// The clock of every recorded time. It never steps, and all processes of a host share it.
inline Nanos monotonic_ns() noexcept { return read_clock(CLOCK_MONOTONIC); }

// Only for lining hosts up, heartbeats and names.
inline Nanos wall_ns() noexcept { return read_clock(CLOCK_REALTIME); }

}  // namespace stepscope
