#include "bindings/wait_hooks.hpp"

#include <fmt/format.h>

#include "bindings/hooks.hpp"

namespace stepscope::bindings {
namespace {

nb::object wait_in_phase(PySession& owner, Session::Token token, const HookCall& call) {
  const bool waits = owner.tracker.wait_begin();
  if (!waits && token == 0) return call.proceed();
  nb::object result = call.proceed();
  const bool failed = !result.is_valid();
  return finish_call(owner, std::move(result), [&] {
    const Nanos now = monotonic_ns();
    if (waits) owner.session->end_wait(now, failed);
    owner.session->leave(token, now);
  });
}

// The engine calls this on whichever thread finishes the graph, while the training thread waits.
nb::object arrive(PySession* owner, const HookCall& /*call*/) {
  if (owner != nullptr && owner->expects_arrival) {
    owner->expects_arrival = !owner->session->begin_wait(monotonic_ns(), true);
  }
  return nb::none();
}

// The engine takes callbacks only during a pass, and runs them in order. One that is queued at the
// graph's root comes before all others.
nb::object queue_arrival(PySession* owner, const HookCall& /*call*/) {
  static const nb::handle callback = make_hook(arrive, nb::none(), Afterwards::kNothing).release();
  static const nb::handle queue = interned("queue_callback");
  if (owner == nullptr || !owner->expects_arrival) return nb::none();
  if (!nb::steal(PyObject_CallMethodOneArg(owner->engine, queue.ptr(), callback.ptr()))) {
    PyErr_Clear();
  }
  return nb::none();
}

// It would trace the hook as part of the graph.
bool autograd_is_compiled() {
  static const nb::handle name = interned("torch._dynamo.compiled_autograd");
  static const nb::handle enabled = interned("compiled_autograd_enabled");
  return attribute_or_null(PyDict_GetItem(PyImport_GetModuleDict(), name.ptr()), enabled)
      .is(Py_True);
}

// Returns the hook's handle, or nothing.
nb::object hook_root(nb::handle tensors) {
  static const nb::handle hook =
      make_hook(queue_arrival, nb::none(), Afterwards::kNothing).release();
  static const nb::handle grad_fn = interned("grad_fn");
  static const nb::handle register_prehook = interned("register_prehook");
  if (!tensors.is_valid() || !PyTuple_Check(tensors.ptr()) ||
      PyTuple_GET_SIZE(tensors.ptr()) == 0 || autograd_is_compiled()) {
    return {};
  }
  const nb::object node = attribute_or_null(PyTuple_GET_ITEM(tensors.ptr(), 0), grad_fn);
  if (!node.is_valid() || node.is_none()) return {};
  try {
    return call_quietly(node.attr(register_prehook), nb::make_tuple(hook));
  } catch (const std::exception&) {
    return {};
  }
}

}  // namespace

nb::object communication(PySession* owner, const HookCall& call) {
  if (owner == nullptr) return call.proceed();
  return wait_in_phase(*owner, owner->tracker.communication_begin(), call);
}

nb::object wait_within(PySession* owner, const HookCall& call) {
  return owner != nullptr ? wait_in_phase(*owner, 0, call) : call.proceed();
}

// run_backward(engine, tensors, grad_tensors, keep_graph, ...)
nb::object backward_with_arrival(PySession& owner, const HookCall& call) {
  Session& session = *owner.session;
  if (session.world_size() < 2 || session.is_capturing()) return call.proceed();
  const nb::object handle =
      hook_root(call.positional(1).is_valid() ? call.positional(1) : call.keyword("tensors"));
  if (!handle.is_valid()) return call.proceed();

  owner.engine = call.positional(0).ptr();
  owner.expects_arrival = true;
  nb::object result = call.proceed();
  const nb::error_scope set_aside;
  if (!std::exchange(owner.expects_arrival, false)) {
    session.end_wait(monotonic_ns(), !result.is_valid());
  }
  if (call.positional(3).is(Py_True) || call.keyword("keep_graph").is(Py_True)) {
    call_quietly(handle.attr("remove"));
  }
  return result;
}

nb::object point_to_point(PySession* owner, const HookCall& call) {
  if (owner != nullptr && !std::exchange(owner->has_sent, true)) {
    owner->session->write_fact(format::fact::kPointToPoint, "1");
  }
  return call.proceed();
}

// A method of torch.distributed.pipelining's stages.
nb::object pipeline_stage(PySession* owner, const HookCall& call) {
  static const nb::handle group_rank = interned("group_rank");
  static const nb::handle group_size = interned("group_size");
  if (owner != nullptr && !std::exchange(owner->knows_stage, true)) {
    int stage = 0;
    int stages = 0;
    const auto read = [&](nb::handle name, int& number) {
      const nb::object value = attribute_or_null(call.positional(0), name);
      return value.is_valid() && nb::try_cast(value, number);
    };
    if (read(group_rank, stage) && read(group_size, stages)) {
      owner->session->write_fact(format::fact::kPipelineStage, fmt::format("{}/{}", stage, stages));
    }
  }
  return call.proceed();
}

}  // namespace stepscope::bindings
