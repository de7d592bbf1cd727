#include "bindings/numbers.hpp"

#include <fmt/format.h>

namespace stepscope::bindings {
namespace {

std::optional<double> to_number(nb::handle value, const char* what, std::string_view name) {
  if (PyFloat_Check(value.ptr())) return PyFloat_AS_DOUBLE(value.ptr());
  nb::object scalar = nb::borrow(value);
  if (torch().tensor_type.is_valid() && nb::isinstance(value, torch().tensor_type)) {
    if (const auto elements = nb::cast<std::int64_t>(value.attr("numel")()); elements != 1) {
      throw nb::value_error(
          fmt::format("{} \"{}\" is a tensor of {} elements; reduce it to one, as with .mean()",
                      what, name, elements)
              .c_str());
    }
    if (!nb::cast<bool>(value.attr("is_cpu"))) return std::nullopt;
    scalar = value.attr("item")();
  }
  const double number = PyFloat_AsDouble(scalar.ptr());
  if (PyErr_Occurred() == nullptr) return number;
  if (PyErr_ExceptionMatches(PyExc_TypeError) == 0) throw nb::python_error();
  PyErr_Clear();
  throw nb::type_error(
      fmt::format("{} \"{}\" must be one number, not {}", what, name, class_name(value)).c_str());
}

// A DTensor's local part if that is all of it, nothing if it is not, and any other value as it is.
// Reading a partial one would start a collective that the other ranks may never join.
nb::object local_value(nb::handle value) {
  static const nb::handle local_tensor = interned("_local_tensor");
  if (PyFloat_Check(value.ptr()) || PyLong_Check(value.ptr())) return nb::borrow(value);
  nb::object local = attribute_or_null(value, local_tensor);
  if (!local.is_valid()) return nb::borrow(value);
  int dimension = 0;
  for (const nb::handle placement : nb::getattr(value, "placements", nb::tuple())) {
    const auto ranks = nb::cast<int>(value.attr("device_mesh").attr("size")(dimension++));
    if (ranks > 1 && !nb::cast<bool>(placement.attr("is_replicate")())) return {};
  }
  return local;
}

}  // namespace

Numbers::Numbers(nb::handle mapping, const char* what) {
  if (!PyDict_Check(mapping.ptr()) && !nb::hasattr(mapping, "items")) {
    throw nb::type_error(fmt::format("{} must map names to numbers, as in {{\"name\": 1}}; got {}",
                                     what, class_name(mapping))
                             .c_str());
  }
  items_ = nb::steal(PyMapping_Items(mapping.ptr()));
  if (!items_.is_valid()) throw nb::python_error();
  for (const nb::handle item : nb::borrow<nb::list>(items_)) {
    const auto pair = nb::cast<nb::tuple>(item);
    const nb::object key = pair[0];
    if (!PyUnicode_Check(key.ptr())) {
      throw nb::type_error(
          fmt::format("the names in {} must be str, not {}", what, class_name(key)).c_str());
    }
    std::string spare;
    std::string_view name = utf8(key, spare);
    if (!spare.empty()) name = respelled_.emplace_front(std::move(spare));
    if (name.empty()) throw nb::value_error(fmt::format("a name in {} is empty", what).c_str());
    nb::object value = local_value(pair[1]);
    if (!value.is_valid()) {
      unreduced_ = name;
    } else if (const auto number = to_number(value, what, name)) {
      values_.emplace_back(name, *number);
    } else {
      on_device_.emplace_back(name, std::move(value));
    }
  }
}

}  // namespace stepscope::bindings
