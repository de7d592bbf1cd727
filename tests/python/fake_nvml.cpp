// Four cards behind NVIDIA's own declarations. Card 1 supports only its memory, as a MIG instance
// does, and is one. With FAKE_NVML_MS, each query of memory takes that long.
#include <nvml.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <string>

struct nvmlDevice_st {
  unsigned number;
};

namespace {

std::array<nvmlDevice_st, 4> cards = {{{0}, {1}, {2}, {3}}};
bool initialised = false;

template <typename Value>
nvmlReturn_t answer(nvmlDevice_t card, Value* place, Value value) {
  if (card->number == 1) return NVML_ERROR_NOT_SUPPORTED;
  *place = value;
  return NVML_SUCCESS;
}

}  // namespace

nvmlReturn_t nvmlInit_v2() {
  initialised = true;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByUUID(const char* uuid, nvmlDevice_t* card) {
  if (!initialised) return NVML_ERROR_UNINITIALIZED;
  if (::gettid() == ::getpid()) std::abort();  // the training thread
  for (nvmlDevice_st& each : cards) {
    if (uuid != (each.number == 1 ? "MIG-card" : "GPU-card") + std::to_string(each.number))
      continue;
    *card = &each;
    return NVML_SUCCESS;
  }
  return NVML_ERROR_NOT_FOUND;
}

nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t card, nvmlMemory_t* memory) {
  if (const char* delay = std::getenv("FAKE_NVML_MS")) ::usleep(1000 * std::stoul(delay));
  memory->total = 80ULL << 30;
  memory->used = (card->number + 1ULL) << 30;
  memory->free = memory->total - memory->used;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t card, nvmlUtilization_t* rates) {
  return answer(card, rates, {.gpu = 90 + card->number, .memory = 5});
}

nvmlReturn_t nvmlDeviceGetPowerUsage(nvmlDevice_t card, unsigned* milliwatts) {
  return answer(card, milliwatts, 250'500U);
}

nvmlReturn_t nvmlDeviceGetTemperature(nvmlDevice_t card, nvmlTemperatureSensors_t sensor,
                                      unsigned* degrees) {
  if (sensor != NVML_TEMPERATURE_GPU) return NVML_ERROR_INVALID_ARGUMENT;
  return answer(card, degrees, 60 + card->number);
}

nvmlReturn_t nvmlDeviceGetCurrentClocksEventReasons(nvmlDevice_t card,
                                                    unsigned long long* reasons) {
  const unsigned long long why =
      card->number == 3 ? nvmlClocksEventReasonSwPowerCap : nvmlClocksEventReasonGpuIdle;
  return answer(card, reasons, why);
}
