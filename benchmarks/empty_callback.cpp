// The floor for any profiler of operators: a RecordFunction callback that does nothing.
#include <ATen/record_function.h>

extern "C" __attribute__((visibility("default"))) void set_empty_callback(bool installed) {
  static at::CallbackHandle handle = 0;
  if (!installed) return at::removeCallback(handle);
  handle = at::addGlobalCallback(at::RecordFunctionCallback(
      [](const at::RecordFunction&) -> std::unique_ptr<at::ObserverContext> { return nullptr; },
      [](const at::RecordFunction&, at::ObserverContext*) {}));
}
