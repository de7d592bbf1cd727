// The floor for any profiler of operators: a RecordFunction callback that does nothing. Beside
// it, one that only reads the cheapest clock at both ends.
#include <ATen/record_function.h>

#include "capture/windows/tick_clock.hpp"

namespace {

volatile stepscope::Ticks last_reading = 0;

template <bool ReadsClock>
void set_callback(bool installed) {
  static at::CallbackHandle handle = 0;
  if (!installed) return at::removeCallback(handle);
  handle = at::addGlobalCallback(at::RecordFunctionCallback(
      [](const at::RecordFunction&) -> std::unique_ptr<at::ObserverContext> {
        if (ReadsClock) last_reading = stepscope::read_ticks(true);
        return nullptr;
      },
      [](const at::RecordFunction&, at::ObserverContext*) {
        if (ReadsClock) last_reading = stepscope::read_ticks(true);
      }));
}

}  // namespace

extern "C" [[gnu::visibility("default")]] void set_empty_callback(bool installed) {
  set_callback<false>(installed);
}

extern "C" [[gnu::visibility("default")]] void set_clock_callback(bool installed) {
  set_callback<true>(installed);
}
