#include "fake_clock.hpp"

namespace stepscope::test {
namespace {

thread_local const FakeClock* fake_clock = nullptr;

}  // namespace

FakeClock::FakeClock() { fake_clock = this; }
FakeClock::~FakeClock() { fake_clock = nullptr; }

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): the linker's names
extern "C" int __real_clock_gettime(clockid_t clock, timespec* time);

extern "C" int __wrap_clock_gettime(clockid_t clock, timespec* time) {
  if (fake_clock == nullptr || clock != CLOCK_MONOTONIC) return __real_clock_gettime(clock, time);
  *time = {fake_clock->now / kSecond, fake_clock->now % kSecond};
  return 0;
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

}  // namespace stepscope::test
