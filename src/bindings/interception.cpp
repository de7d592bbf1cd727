#include "bindings/interception.hpp"

#include <array>
#include <unordered_map>

namespace stepscope::bindings {
namespace {

struct Interception {
  HookKind kind;
  vectorcallfunc original;  // null for a built-in function that takes a tuple
  nb::object callback;
};

// Whoever intercepts a function keeps it alive. The table outlives the interpreter.
std::unordered_map<PyObject*, Interception>* interceptions = nullptr;

PyObject* call_twin_of_builtin(PyObject* function, PyObject* const* arguments,
                               std::size_t count_and_flag, PyObject* keywords) {
  const auto* builtin = reinterpret_cast<PyCFunctionObject*>(function);
  const nb::object twin = nb::steal(PyCFunction_New(builtin->m_ml, builtin->m_self));
  if (!twin.is_valid()) return nullptr;
  return PyObject_Vectorcall(twin.ptr(), arguments, count_and_flag, keywords);
}

PyObject* call_intercepted(PyObject* function, PyObject* const* arguments,
                           std::size_t count_and_flag, PyObject* keywords) {
  // A copy, because the call may end the interception.
  const Interception found = interceptions->find(function)->second;
  const vectorcallfunc original = found.original != nullptr ? found.original : call_twin_of_builtin;
  return run_hook(found.kind,
                  {function, original, arguments, count_and_flag, keywords, found.callback});
}

#if PY_VERSION_HEX >> 16 == 0x030B
// Python 3.11 alone ignores the pointer when one Python function calls another, unless a tool such
// as Dynamo is evaluating frames. It makes that exception only for the exact type, so here an
// intercepted function gets a subtype that passes for it.

// Dynamo's guards on an inlined function demand the exact type, so the function gives the subtype
// up when Dynamo reads its globals to inline it. Calls from compiled code still come by the
// pointer.
PyObject* get_function_attribute(PyObject* function, PyObject* name) {
  if (PyUnicode_Check(name) && PyUnicode_CompareWithASCIIString(name, "__globals__") == 0) {
    PyObject* globals = PyEval_GetGlobals();
    PyObject* reader = globals != nullptr ? PyDict_GetItemString(globals, "__name__") : nullptr;
    std::string spare;
    if (reader != nullptr && PyUnicode_Check(reader) &&
        utf8(reader, spare).starts_with("torch._dynamo")) {
      Py_SET_TYPE(function, &PyFunction_Type);
    }
  }
  return PyObject_GenericGetAttr(function, name);
}

PyTypeObject* function_subtype() {
  static auto methods = std::to_array<PyMethodDef>(
      {{"__reduce__",
        [](PyObject* self, PyObject*) { return PyObject_GetAttrString(self, "__qualname__"); },
        METH_NOARGS, nullptr},
       {}});
  static auto properties = std::to_array<PyGetSetDef>(
      {{"__class__", [](PyObject*, void*) { return Py_NewRef(&PyFunction_Type); }, nullptr, nullptr,
        nullptr},
       {}});
  static PyTypeObject type{};
  if (type.tp_base != nullptr) return &type;
  Py_SET_REFCNT(&type, 1);
  type.tp_name = PyFunction_Type.tp_name;
  type.tp_base = &PyFunction_Type;
  type.tp_getattro = get_function_attribute;
  type.tp_methods = methods.data();
  type.tp_getset = properties.data();
  // A type's own __doc__ would hide the function's.
  if (PyType_Ready(&type) != 0 || PyDict_DelItemString(type.tp_dict, "__doc__") != 0)
    throw nb::python_error();
  PyType_Modified(&type);
  return &type;
}
#endif

// Returns the pointer that it had.
vectorcallfunc set_vectorcall(PyObject* function, vectorcallfunc call) {
  if (PyCFunction_Check(function))
    return std::exchange(reinterpret_cast<PyCFunctionObject*>(function)->vectorcall, call);
  auto* python = reinterpret_cast<PyFunctionObject*>(function);
#if PY_VERSION_HEX >> 16 == 0x030B
  Py_SET_TYPE(function, call == call_intercepted ? function_subtype() : &PyFunction_Type);
#endif
  const vectorcallfunc before = python->vectorcall;
#if PY_VERSION_HEX >> 16 >= 0x030C
  PyFunction_SetVectorcall(python, call);
#else
  python->vectorcall = call;
#endif
  return before;
}

}  // namespace

bool intercept(nb::handle function, HookKind kind, nb::object callback) {
  if (interceptions == nullptr) interceptions = new std::unordered_map<PyObject*, Interception>;
  if (interceptions->contains(function.ptr())) return false;
  if (!PyFunction_Check(function.ptr()) && !PyCFunction_Check(function.ptr()))
    throw nb::type_error("only a function can be hooked");
  Interception& added = (*interceptions)[function.ptr()] = {kind, nullptr, std::move(callback)};
  added.original = set_vectorcall(function.ptr(), call_intercepted);
  return true;
}

void stop_intercepting(nb::handle function) {
  if (const auto found = interceptions->extract(function.ptr()))
    set_vectorcall(function.ptr(), found.mapped().original);
}

}  // namespace stepscope::bindings
