#pragma once

#include "base/clock.hpp"

namespace stepscope::test {

// While it lives, monotonic_ns() on this thread returns `now`, which only the test moves. The
// linker redirects the library's clock_gettime(), so the hot path pays nothing for it.
class FakeClock {
 public:
  FakeClock();
  FakeClock(const FakeClock&) = delete;
  FakeClock& operator=(const FakeClock&) = delete;
  ~FakeClock();

  Nanos now = monotonic_ns();
};

}  // namespace stepscope::test
