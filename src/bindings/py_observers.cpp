#include "bindings/py_observers.hpp"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "capture/collectors/memory/memory_observer.hpp"
#include "capture/sinks/tensorboard/tensorboard_sink.hpp"
#include "stepscope/tensorboard_observer.hpp"

namespace stepscope::bindings {
namespace {

template <typename Pairs>
nb::dict to_dict(const Pairs& pairs) {
  nb::dict dict;
  for (const auto& [name, number] : pairs) dict[nb::str(name.data(), name.size())] = number;
  return dict;
}

// An observer that the user has written in Python. It may lack any of the methods.
class UsersObserver final : public Observer {
 public:
  UsersObserver(nb::object observer, nb::object run, nb::object make_info)
      : observer_(std::move(observer)), run_(std::move(run)), make_info_(std::move(make_info)) {}

  void on_train_begin(Run& /*run*/) override {
    call("on_train_begin", [&] { return run_; });
  }
  void on_train_end(Run& /*run*/) override {
    call("on_train_end", [&] { return run_; });
  }
  void on_step_end(const Info& info) override { tell("on_step_end", info); }
  void on_display(const Info& info) override { tell("on_display", info); }
  void on_checkpoint(const Info& info) override { tell("on_checkpoint", info); }

  bool wants_step(std::int64_t step) override {
    const nb::object answer = call("wants_step", [&] { return nb::int_(step); });
    return !answer.is_valid() || static_cast<bool>(nb::bool_(answer));
  }

 private:
  template <typename Argument>
  nb::object call(const char* name, Argument&& argument) {
    const DynamoOff off;
    const nb::object method = nb::getattr(observer_, name, nb::none());
    return method.is_none() ? nb::object() : method(argument());
  }

  void tell(const char* name, const Info& info) {
    call(name, [&] {
      const nb::object duration = info.phases.empty() ? nb::none() : nb::cast(info.duration_ns);
      const nb::object path = info.path.empty() ? nb::none() : nb::cast(info.path);
      return make_info_(info.step, to_dict(info.metrics), duration, to_dict(info.phases), path);
    });
  }

  nb::object observer_;
  nb::object run_;
  nb::object make_info_;
};

DeviceMemory to_device_memory(nb::handle reading) {
  const auto amount = [&](const char* name) {
    return nb::cast<std::optional<std::int64_t>>(reading.attr(name));
  };
  return {nb::cast<std::string>(reading.attr("name")),
          nb::cast<std::string>(reading.attr("nvml_uuid")),
          amount("allocated"),
          amount("reserved"),
          amount("peak"),
          amount("retries"),
          amount("total"),
          amount("unusable"),
          nb::cast<decltype(DeviceMemory::gauges)>(reading.attr("gauges"))};
}

}  // namespace

ReadDevices to_read_devices(nb::object read) {
  return [read = std::move(read)] {
    std::vector<DeviceMemory> devices;
    for (const nb::handle reading : call_quietly(read))
      devices.push_back(to_device_memory(reading));
    return devices;
  };
}

void bind_observers(nb::module_& module) {
  using namespace nb::literals;
  nb::class_<ObserverHandle>(module, "Observer");  // NOLINT(bugprone-unused-raii)
  module.def("users_observer", [](nb::object observer, nb::object run, nb::object make_info) {
    return ObserverHandle{
        std::make_shared<UsersObserver>(std::move(observer), std::move(run), std::move(make_info))};
  });
  module.def(
      "tensorboard_observer",
      [](const fs::path& log_dir, std::int64_t every, const Ranks& ranks) {
        return ObserverHandle{
            std::make_shared<TensorBoardObserver>(TensorBoardOptions{log_dir, every, ranks})};
      },
      "log_dir"_a, "every"_a, "ranks"_a.none());
  module.def("memory_observer", [](std::int64_t every, std::int64_t offset, nb::object read) {
    return ObserverHandle{make_memory_observer(every, to_read_devices(std::move(read)), offset)};
  });
  module.def("timing_tag", [](const std::string& name) { return timing_tag(name); });
}

}  // namespace stepscope::bindings
