#include "bindings/py_windows.hpp"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "base/host.hpp"
#include "bindings/py_engines.hpp"
#include "bindings/py_observers.hpp"
#include "bindings/py_session.hpp"
#include "capture/windows/averages.hpp"
#include "capture/windows/profile.hpp"
#include "import/registry.hpp"

namespace stepscope::bindings {
namespace {

struct WindowHandle {
  // With more metadata.
  std::shared_ptr<const Window> with(const TraceWriter::Header& metadata) const {
    auto copy = std::make_shared<Window>(*window);
    copy->metadata.insert(copy->metadata.end(), metadata.begin(), metadata.end());
    return copy;
  }

  std::shared_ptr<const Window> window;
};

std::function<void(std::shared_ptr<const Window>)> to_handler(nb::object handler) {
  if (handler.is_none()) return {};
  return [handler = std::move(handler)](std::shared_ptr<const Window> window) {
    const DynamoOff off;
    handler(WindowHandle{std::move(window)});
  };
}

void bind_schedules(nb::module_& module) {
  nb::class_<Schedule>(module, "Schedule").def("action", [](const Schedule& self, std::int64_t at) {
    return static_cast<int>(self.action(at));
  });
  module.def("cycles",
             [](std::int64_t wait, std::int64_t warmup, std::int64_t active, std::int64_t repeat,
                std::int64_t skip_first, std::int64_t skip_first_wait) {
               return schedule({wait, warmup, active, repeat, skip_first, skip_first_wait != 0});
             });
  module.def("step_range", step_range);
  module.def("users_schedule", [](nb::object action) {
    return Schedule{[action = std::move(action)](std::int64_t done) {
      const DynamoOff off;
      return static_cast<Action>(nb::cast<int>(action(done)));
    }};
  });
}

// (name, start, end, thread, shapes, sequence number, flags); times are Unix nanoseconds
nb::list list_events(const WindowHandle& self) {
  const Timeline timeline = without_gil([&] { return self.window->capture->timeline(); });
  const nb::list texts(nb::cast(timeline.texts));
  nb::list rows;
  for (const Timeline::Track& track : timeline.tracks) {
    for (const Timeline::Event& event : track.events) {
      rows.append(nb::make_tuple(texts[event.name], event.start_ns, event.end_ns, track.thread,
                                 texts[event.shapes], event.sequence, event.flags));
    }
  }
  return rows;
}

void bind_results(nb::module_& module) {
  using NoGil = nb::call_guard<nb::gil_scoped_release>;
  nb::class_<WindowHandle>(module, "Window")
      .def_prop_ro("last_step", [](const WindowHandle& self) { return self.window->last_step; })
      .def("events", list_events)
      .def(
          "export",
          [](const WindowHandle& self, const fs::path& path, const TraceWriter::Header& metadata) {
            Diagnostics diagnostics(false);
            export_window(*self.with(metadata), path, diagnostics);
          },
          NoGil());
  nb::class_<Average>(module, "Average")
      .def_ro("name", &Average::name)
      .def_ro("shapes", &Average::shapes)
      .def_ro("flags", &Average::flags)
      .def_ro("top_level", &Average::top_level)
      .def_ro("calls", &Average::calls)
      .def_ro("host_ns", &Average::host_ns)
      .def_ro("self_host_ns", &Average::self_host_ns)
      .def_ro("device_ns", &Average::device_ns)
      .def_ro("self_device_ns", &Average::self_device_ns)
      .def_ro("host_bytes", &Average::host_bytes)
      .def_ro("self_host_bytes", &Average::self_host_bytes)
      .def_ro("device_bytes", &Average::device_bytes)
      .def_ro("self_device_bytes", &Average::self_device_bytes);
  module.def(
      "averages",
      [](const std::vector<WindowHandle>& windows, bool by_shapes) {
        Averages averages(by_shapes);
        for (const WindowHandle& each : windows) averages.add(each.window->capture->timeline());
        return averages.rows();
      },
      NoGil());
  module.def(
      "averages_of_files",
      [](const std::vector<fs::path>& paths, bool by_shapes) {
        Averages averages(by_shapes);
        for (const fs::path& path : paths) {
          averages.add(
              Timeline::from([&](model::EventSink& sink) { return import_file(path, sink); }));
        }
        return averages.rows();
      },
      NoGil());
  module.def("tensorboard_trace_path",
             [](const fs::path& dir, const std::string& worker, bool gzip) {
               return tensorboard_trace_path(dir, worker, gzip);
             });
}

void bind_profile(nb::module_& module) {
  nb::class_<Profile>(module, "Profile")
      .def("__init__",
           [](Profile* self, const Schedule& schedule, bool marks, nb::object engines,
              nb::object handler) {
             const auto session = [] {
               return active_session() ? active_session()->session : nullptr;
             };
             new (self) Profile({schedule, marks, to_engine_source(std::move(engines)),
                                 to_handler(std::move(handler)), session});
           })
      .def("start", &Profile::start)
      .def("begin_step", &Profile::begin_step)
      .def("set_paused", &Profile::set_paused)
      .def("export_later",
           [](Profile& self, const WindowHandle& window, const fs::path& path,
              const TraceWriter::Header& metadata) {
             self.export_later(window.with(metadata), path);
           })
      .def("stop", [](Profile& self, bool failed) {
        self.stop(failed, [](const std::function<void()>& work) { without_gil(work); });
      });
}

}  // namespace

decltype(WindowOptions::engines) to_engines_of_rank(nb::object make_engines) {
  return [make_engines = std::move(make_engines)](int rank) {
    return to_engine_source(call_quietly(make_engines, nb::make_tuple(rank)));
  };
}

void bind_windows(nb::module_& module) {
  using namespace nb::literals;
  bind_schedules(module);
  bind_results(module);
  bind_profile(module);
  module.attr("DEFAULT_MAX_EVENTS") = kDefaultMaxEvents;
  module.def("cache_folder", cache_folder);
  module.def("load_bridge", [](const fs::path& path) { load_bridge(path); });
  module.def(
      "window_observer",
      [](const Schedule& schedule, const std::optional<fs::path>& trace_file,
         const std::optional<fs::path>& tensorboard_dir, const Ranks& ranks,
         nb::object make_engines, nb::object handler) {
        return ObserverHandle{make_window_observer(
            {schedule, trace_file.value_or(""), tensorboard_dir.value_or(""), ranks,
             to_engines_of_rank(std::move(make_engines)), to_handler(std::move(handler))})};
      },
      "schedule"_a, "trace_file"_a.none(), "tensorboard_dir"_a.none(), "ranks"_a.none(),
      "make_engines"_a, "handler"_a.none());
}

}  // namespace stepscope::bindings
