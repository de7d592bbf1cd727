#include "bindings/assignment_watch.hpp"

namespace stepscope::bindings {
namespace {

struct Watch {
  nb::object owner;
  nb::str name;
  nb::object callback;
};

void arm(Watch& watch) {
  const auto on_assignment = [](void* pointer) noexcept {
    Watch& tripped = *static_cast<Watch*>(pointer);
    const nb::error_scope in_flight;
    try {
      const nb::object value = nb::getattr(tripped.owner, tripped.name);
      arm(tripped);
      tripped.callback(value);
    } catch (nb::python_error& error) {
      error.discard_as_unraisable("stepscope");
    }
  };
  nb::setattr(watch.owner, watch.name, nb::capsule(&watch, on_assignment));
}

}  // namespace

void watch_assignments(nb::object owner, nb::str name, nb::object callback) {
  arm(*new Watch{std::move(owner), std::move(name), std::move(callback)});
}

}  // namespace stepscope::bindings
