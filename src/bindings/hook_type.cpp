#include "bindings/hook_type.hpp"

#include <structmember.h>

#include <array>

namespace stepscope::bindings {
namespace {

struct Hook {
  PyObject base;
  vectorcallfunc vectorcall;
  HookKind kind;
  PyObject* target;
};

PyObject* call_hook(PyObject* self, PyObject* const* arguments, std::size_t count_and_flag,
                    PyObject* keywords) {
  const Hook& hook = *reinterpret_cast<Hook*>(self);
  return run_hook(hook.kind,
                  {hook.target, PyObject_Vectorcall, arguments, count_and_flag, keywords});
}

// As a function does: on an instance it is a bound method.
PyObject* bind_hook(PyObject* self, PyObject* instance, PyObject* /*type*/) {
  if (instance == nullptr || instance == Py_None) return Py_NewRef(self);
  return PyMethod_New(self, instance);
}

void destroy_hook(PyObject* self) {
  const Hook& hook = *reinterpret_cast<Hook*>(self);
  PyTypeObject* type = Py_TYPE(self);
  Py_XDECREF(hook.target);
  type->tp_free(self);
  Py_DECREF(type);
}

PyTypeObject* make_type() {
  static auto members = std::to_array<PyMemberDef>({
      {"__vectorcalloffset__", T_PYSSIZET, offsetof(Hook, vectorcall), READONLY, nullptr},
      {},
  });
  auto slots = std::to_array<PyType_Slot>({
      {Py_tp_call, reinterpret_cast<void*>(PyVectorcall_Call)},
      {Py_tp_descr_get, reinterpret_cast<void*>(bind_hook)},
      {Py_tp_dealloc, reinterpret_cast<void*>(destroy_hook)},
      {Py_tp_members, members.data()},
      {},
  });
  PyType_Spec spec{"stepscope._core.Hook", sizeof(Hook), 0,
                   Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_METHOD_DESCRIPTOR |
                       Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION,
                   slots.data()};
  PyObject* type = PyType_FromSpec(&spec);
  if (type == nullptr) throw nb::python_error();
  return reinterpret_cast<PyTypeObject*>(type);
}

}  // namespace

void catch_up(PySession& owner) {
  Session& session = *owner.session;
  if (!session.on_training_thread() || session.device().is_capturing()) return;
  session.announce_step();
  session.observers().raise_error();
}

PyObject* run_hook(HookKind kind, const HookCall& call) {
  const std::shared_ptr<PySession> owner = active_session();
  const bool recording = owner && owner->session->is_live();
  try {
    nb::object result = kind.body(recording ? owner.get() : nullptr, call);
    if (recording && result.is_valid() && kind.afterwards == Afterwards::kCatchUp) catch_up(*owner);
    return result.release().ptr();
  } catch (nb::python_error& error) {
    error.restore();
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  } catch (const std::exception& error) {
    PyErr_SetString(error_type().ptr(), error.what());
  }
  return nullptr;
}

nb::handle HookCall::last_positional() const {
  return positional(static_cast<std::size_t>(PyVectorcall_NARGS(count_and_flag_)) - 1);
}

nb::handle HookCall::positional(std::size_t index) const {
  const auto count = static_cast<std::size_t>(PyVectorcall_NARGS(count_and_flag_));
  return index < count ? arguments_[index] : nullptr;
}

nb::handle HookCall::argument(std::size_t index) const {
  const Py_ssize_t count = PyVectorcall_NARGS(count_and_flag_) +
                           (keywords_ != nullptr ? PyTuple_GET_SIZE(keywords_) : 0);
  return index < static_cast<std::size_t>(count) ? arguments_[index] : nullptr;
}

nb::handle HookCall::keyword(const char* name) const {
  for (Py_ssize_t i = 0; keywords_ != nullptr && i < PyTuple_GET_SIZE(keywords_); ++i) {
    if (PyUnicode_CompareWithASCIIString(PyTuple_GET_ITEM(keywords_, i), name) == 0) {
      return arguments_[PyVectorcall_NARGS(count_and_flag_) + i];
    }
  }
  return {};
}

nb::object HookCall::proceed() const {
  if (target_ == Py_None) return nb::none();
  return nb::steal(original_(target_, arguments_, count_and_flag_, keywords_));
}

nb::object HookCall::proceed_with(nb::handle bound) const {
  const auto count = static_cast<std::size_t>(PyVectorcall_NARGS(count_and_flag_) - 1);
  return nb::steal(PyObject_Vectorcall(bound.ptr(), arguments_ + 1, count, keywords_));
}

nb::object make_hook(HookBody body, nb::handle target, Afterwards afterwards) {
  static PyTypeObject* const type = make_type();
  nb::object self = nb::steal(PyType_GenericAlloc(type, 0));
  if (!self.is_valid()) throw nb::python_error();
  Hook& hook = *reinterpret_cast<Hook*>(self.ptr());
  hook.vectorcall = call_hook;
  hook.kind = {body, afterwards};
  hook.target = Py_NewRef(target.ptr());
  return self;
}

}  // namespace stepscope::bindings
