#include "bindings/py_session.hpp"

#include <fmt/format.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <unistd.h>

#include <cmath>
#include <cstdlib>

#include "base/host.hpp"
#include "bindings/numbers.hpp"
#include "run/run_dir.hpp"

namespace stepscope::bindings {
namespace {

using namespace nb::literals;

class PyDeviceEvents : public DeviceEvents {
 public:
  explicit PyDeviceEvents(nb::handle events)
      : record_(events.attr("record")),
        has_completed_(events.attr("has_completed")),
        elapsed_ms_(events.attr("elapsed_ms")) {}

  void record(Slot slot) override { call_quietly(record_, nb::make_tuple(slot)); }
  bool has_completed(Slot slot) override {
    return nb::cast<bool>(call_quietly(has_completed_, nb::make_tuple(slot)));
  }
  Nanos elapsed(Slot from, Slot to) override {
    return std::llround(1e6 *
                        nb::cast<double>(call_quietly(elapsed_ms_, nb::make_tuple(from, to))));
  }

 private:
  nb::object record_;
  nb::object has_completed_;
  nb::object elapsed_ms_;
};

std::string text_of(nb::handle text) {
  std::string spare;
  return std::string(utf8(nb::str(text), spare));
}

// `answer` is None, or (rank, world size, facts) with None for what torch does not know.
std::optional<Setting> to_setting(const nb::object& answer) {
  if (answer.is_none()) return std::nullopt;
  Setting setting{placement_from_environment(), {}};
  if (!answer[0].is_none()) {
    setting.placement.rank = nb::cast<int>(answer[0]);
    setting.placement.world_size = nb::cast<int>(answer[1]);
  }
  for (const auto [key, value] : nb::cast<nb::dict>(answer[2])) {
    setting.facts.emplace_back(text_of(key), text_of(value));
  }
  return setting;
}

std::shared_ptr<PySession> start(const std::optional<fs::path>& dir, const std::string& step_on,
                                 std::int64_t first_step, bool strict, bool automatic, bool spawned,
                                 const nb::callable& describe, const nb::callable& find_device) {
  const StepOn mode = parse_step_on(step_on);
  auto session = Session::start({
      .dir = choose_run_dir(dir.value_or(""), spawned),
      .first_step = first_step,
      .strict = strict,
      .describe = [describe] { return to_setting(call_quietly(describe)); },
      .find_device = [find_device]() -> std::unique_ptr<DeviceEvents> {
        const nb::object events = call_quietly(find_device);
        if (events.is_none()) return nullptr;
        return std::make_unique<PyDeviceEvents>(events);
      },
  });
  // The files wait for the loop to begin: only then is the rank sure to be known.
  if (!automatic) session->create_dir();
  return active_session() = std::make_shared<PySession>(std::move(session), mode, automatic);
}

// Python's atexit does not learn the exit status; the C library's on_exit does.
void watch_exit_status([[maybe_unused]] const std::shared_ptr<Session>& closed) {
#ifdef __GLIBC__
  struct Watched {
    std::shared_ptr<Session> session;
    pid_t pid;
  };
  ::on_exit(
      [](int status, void* argument) {
        const auto& watched = *static_cast<Watched*>(argument);
        if (status != 0 && watched.pid == ::getpid()) watched.session->correct_ending(status);
      },
      new Watched{closed, ::getpid()});
#endif
}

void close(PySession& self, const std::string& outcome, nb::handle kind, nb::handle message,
           bool exiting) {
  const Ending ending{outcome == "failed"     ? format::Outcome::kFailed
                      : outcome == "replaced" ? format::Outcome::kReplaced
                                              : format::Outcome::kFinished,
                      text_of(kind), text_of(message)};
  self.tracker.finish(ending.outcome == format::Outcome::kFinished);
  self.session->close(ending);
  if (exiting) watch_exit_status(self.session);
  if (active_session().get() == &self) active_session().reset();
}

void warn_of_device_tensor(Session& session, const Numbers& numbers) {
  if (numbers.left_out().empty()) return;
  session.trouble("device tensor",
                  fmt::format("\"{}\" is a tensor on an accelerator, and is not stored: reading it "
                              "would wait for the device. Pass a number where you have one anyway.",
                              numbers.left_out()));
}

void step(PySession& self, nb::handle work) {
  if (work.is_none()) {
    self.tracker.step({});
  } else {
    const Numbers numbers(work, "work");
    for (const auto& [name, amount] : numbers.values()) {
      if (amount >= 0 && std::isfinite(amount)) continue;
      throw nb::value_error(
          fmt::format("work \"{}\" must be finite and not negative, not {}", name, amount).c_str());
    }
    warn_of_device_tensor(*self.session, numbers);
    self.tracker.step(numbers.values());
  }
  self.session->raise_if_strict();
}

void log(PySession& self, nb::handle metrics) {
  const Numbers numbers(metrics, "metrics");
  warn_of_device_tensor(*self.session, numbers);
  self.tracker.log(numbers.values());
}

// A context manager. It may be kept and entered again, also inside itself.
class Phase {
 public:
  Phase(std::shared_ptr<PySession> owner, nb::handle name) : owner_(std::move(owner)) {
    if (!PyUnicode_Check(name.ptr())) throw nb::type_error("the name of a phase must be a str");
    name_ = text_of(name);
    if (name_.empty()) throw nb::value_error("the name of a phase must not be empty");
  }

  void enter() { tokens_.push_back(owner_->tracker.user_phase_begin(name_)); }

  void exit(nb::handle exception) {
    if (tokens_.empty()) return;
    const Session::Token token = tokens_.back();
    tokens_.pop_back();
    if (token != 0 && !exception.is_none()) owner_->session->note_unwinding(exception.ptr());
    owner_->session->leave(token);
  }

 private:
  std::shared_ptr<PySession> owner_;
  std::string name_;
  std::vector<Session::Token> tokens_;
};

}  // namespace

void bind_session(nb::module_& module) {
  nb::class_<Phase>(module, "Phase")
      .def("__enter__", &Phase::enter)
      .def(
          "__exit__",
          [](Phase& self, nb::handle, nb::handle error, nb::handle) { self.exit(error); },
          "kind"_a.none(), "error"_a.none(), "traceback"_a.none());

  using Shared = std::shared_ptr<PySession>;
  nb::class_<PySession>(module, "Session")
      .def_prop_ro("dir", [](const PySession& self) { return self.session->dir(); })
      .def(
          "phase", [](Shared self, nb::handle name) { return Phase(std::move(self), name); },
          "name"_a.none())
      .def("paused",
           [](Shared self) {
             return Phase(std::move(self), nb::str(kBuiltinNames[kPaused].data()));
           })
      .def("step", step, "work"_a.none())
      .def("log", log, "metrics"_a.none())
      .def("set_step", [](PySession& self, std::int64_t number) { self.session->set_step(number); })
      .def("write_fact",
           [](PySession& self, nb::handle key, nb::handle value) {
             self.session->write_fact(text_of(key), text_of(value));
           })
      .def("trouble",
           [](PySession& self, nb::handle topic, nb::handle message) {
             self.session->trouble(text_of(topic), text_of(message));
           })
      .def("raise_if_strict", [](PySession& self) { self.session->raise_if_strict(); })
      .def("close", close, "outcome"_a, "kind"_a, "message"_a, "exiting"_a);

  module.def("start", start, nb::kw_only(), "dir"_a.none(), "step_on"_a, "first_step"_a, "strict"_a,
             "automatic"_a, "spawned"_a, "describe"_a, "find_device"_a);
  module.def("check_step_on", [](const std::string& text) { parse_step_on(text); });
  module.def("is_disabled", [] { return environment_flag(variable::kDisable); });
}

}  // namespace stepscope::bindings
