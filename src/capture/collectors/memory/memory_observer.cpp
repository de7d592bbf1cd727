#include "capture/collectors/memory/memory_observer.hpp"

#include <fmt/format.h>

#include "capture/collectors/memory/memory_sampler.hpp"
#include "capture/collectors/memory/nvml_poller.hpp"
#include "capture/session/ranks.hpp"
#include "stepscope/device_memory_observer.hpp"

namespace stepscope {
namespace {

// A figure of a device that the driver has not answered for yet.
class FirstReading final : public PendingNumber {
 public:
  FirstReading(std::shared_ptr<NvmlPoller> poller, std::string uuid, std::size_t figure)
      : poller_(std::move(poller)), uuid_(std::move(uuid)), figure_(figure) {}

  bool is_ready() override { return poller_->latest(uuid_).has_value(); }
  std::optional<double> value() override {
    return poller_->latest(uuid_).value_or(NvmlReading{}).at(figure_);
  }

 private:
  std::shared_ptr<NvmlPoller> poller_;
  std::string uuid_;
  std::size_t figure_;
};

class MemoryObserver final : public Observer,
                             public Collector,
                             public std::enable_shared_from_this<MemoryObserver> {
 public:
  MemoryObserver(std::int64_t every, std::int64_t offset, ReadDevices read_devices)
      : every_(every), offset_(offset), read_devices_(std::move(read_devices)) {
    check_every(every);
  }

  void on_train_begin(Run& run) override {
    session_ = &Session::of(run);
    resident_.emplace();
    reads_devices_ = read_devices_ != nullptr;
    session_->collectors().add_for_observer(shared_from_this());
  }

  bool wants_step(std::int64_t step) override { return (step + offset_) % every_ == 0; }

  void on_step_ending(Nanos /*now*/) override {
    if (!wants_step(session_->step())) return;
    log("memory/host/rss", resident_->now());
    if (const auto sampler = session_->collectors().find<MemorySampler>()) {
      log("memory/host/workers", sampler->workers_memory());
    }
    if (!reads_devices_) return;
    try {
      for (const DeviceMemory& device : read_devices_()) log_device(device);
    } catch (const std::exception& error) {
      reads_devices_ = false;
      session_->warn_and_record("device memory",
                                fmt::format("device memory is not logged: {}", error.what()));
    }
  }

  void on_train_end(Run& /*run*/) override {
    session_->collectors().remove(*this);
    session_->wait([this] { poller_.reset(); });
  }

 private:
  template <typename Number>
  void log(std::string_view name, const std::optional<Number>& number) {
    if (number) session_->log(name, static_cast<double>(*number));
  }

  void log_device(const DeviceMemory& device) {
    const auto metric = [&](std::string_view group, std::string_view name) {
      return fmt::format("{}/{}/{}", group, device.name, name);
    };
    log(metric("memory", "allocated"), device.allocated);
    log(metric("memory", "reserved"), device.reserved);
    log(metric("memory", "peak"), device.peak);
    for (const auto& [name, number] : device.gauges) session_->log(name, number);
    if (device.nvml_uuid.empty()) return;

    if (!poller_) poller_ = std::make_shared<NvmlPoller>();
    const auto reading = poller_->latest(device.nvml_uuid);
    for (std::size_t i = 0; i < kNvmlFigures.size(); ++i) {
      const std::string name = metric(kNvmlFigures.at(i).group, kNvmlFigures.at(i).name);
      if (reading) {
        log(name, reading->at(i));
      } else {
        session_->set_metric(session_->metrics(), name,
                             std::make_unique<FirstReading>(poller_, device.nvml_uuid, i));
      }
    }
  }

  std::int64_t every_;
  std::int64_t offset_;
  ReadDevices read_devices_;
  bool reads_devices_ = true;
  Session* session_ = nullptr;
  std::optional<ResidentMemory> resident_;
  std::shared_ptr<NvmlPoller> poller_;
};

}  // namespace

std::shared_ptr<Observer> make_memory_observer(std::int64_t every, ReadDevices read_devices,
                                               std::int64_t offset) {
  return std::make_shared<MemoryObserver>(every, offset, std::move(read_devices));
}

DeviceMemoryObserver::DeviceMemoryObserver(const DeviceMemoryOptions& options)
    : BuiltinObserver(make_memory_observer(options.every, [named = options.devices] {
        std::vector<DeviceMemory> devices;
        devices.reserve(named.size());
        for (const auto& [name, uuid] : named) devices.push_back({name, uuid});
        return devices;
      })) {}

}  // namespace stepscope
