#include "capture/sinks/tensorboard/event_records.hpp"

#include <bit>
#include <cmath>
#include <limits>
#include <protozero/pbf_writer.hpp>

#include "capture/sinks/tensorboard/crc32c.hpp"

namespace stepscope {
namespace {

// The fields of tensorboard/compat/proto/event.proto and summary.proto.
enum EventField { kWallTime = 1, kEventStep = 2, kFileVersion = 3, kSummary = 5, kSessionLog = 7 };
enum ValueField { kTag = 1, kSimpleValue = 2 };
constexpr int kSummaryValue = 1;
constexpr int kSessionStatus = 1;
constexpr int kSessionStart = 1;

template <typename Number>
std::string_view bytes_of(const Number& number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

void append_with_checksum(std::string& file, std::string_view bytes) {
  const std::uint32_t masked = std::rotr(crc32c(bytes), 15) + 0xA282EAD8U;
  file.append(bytes).append(bytes_of(masked));
}

template <typename Fill>
void append_event(std::string& file, Nanos wall, std::int64_t step, Fill&& fill) {
  std::string message;
  protozero::pbf_writer event(message);
  event.add_double(kWallTime, static_cast<double>(wall) / kSecond);
  event.add_int64(kEventStep, step);
  fill(event);
  append_with_checksum(file, bytes_of(std::uint64_t{message.size()}));
  append_with_checksum(file, message);
}

float narrow(double number) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  if (std::abs(number) > std::numeric_limits<float>::max())
    return number > 0 ? kInfinity : -kInfinity;
  return static_cast<float>(number);
}

}  // namespace

void append_version(std::string& file, Nanos wall) {
  append_event(file, wall, 0, [](protozero::pbf_writer& event) {
    event.add_string(kFileVersion, "brain.Event:2");
  });
}

void append_restart(std::string& file, Nanos wall, std::int64_t step) {
  append_event(file, wall, step, [](protozero::pbf_writer& event) {
    protozero::pbf_writer(event, kSessionLog).add_enum(kSessionStatus, kSessionStart);
  });
}

void append_scalars(std::string& file, Nanos wall, std::int64_t step,
                    std::span<const Scalar> scalars) {
  append_event(file, wall, step, [&](protozero::pbf_writer& event) {
    protozero::pbf_writer summary(event, kSummary);
    for (const auto& [tag, number] : scalars) {
      protozero::pbf_writer value(summary, kSummaryValue);
      value.add_string(kTag, tag.data(), tag.size());
      value.add_float(kSimpleValue, narrow(number));
    }
  });
}

}  // namespace stepscope
