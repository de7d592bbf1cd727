#include "bindings/batch_elements.hpp"

#include <algorithm>

namespace stepscope::bindings {
namespace {

class ElementCounter {
 public:
  double count(nb::handle item, int depth) {
    if (depth > kDeepest || --budget_ < 0) return 0;
    PyObject* const object = item.ptr();
    if (PyUnicode_Check(object)) return static_cast<double>(PyUnicode_GET_LENGTH(object));
    if (PyBytes_Check(object)) return static_cast<double>(PyBytes_GET_SIZE(object));
    if (is_number(object)) return 1;
    if (PyList_Check(object) || PyTuple_Check(object)) return count_sequence(object, depth);
    if (PyDict_Check(object)) return count_fields(object, depth);

    budget_ -= kCostOfAttribute;
    static const nb::handle shape_name = interned("shape");
    static const nb::handle data_name = interned("data");  // of a UserDict, as tokenizers return
    const bool array = is_array(item);
    if (!array && depth > 1) return 0;
    const nb::object found = attribute_or_null(item, array ? shape_name : data_name);
    if (!found.is_valid()) return 0;
    if (array) return PyTuple_Check(found.ptr()) ? elements_in_shape(found) : 0;
    return PyDict_Check(found.ptr()) ? count_fields(found.ptr(), depth) : 0;
  }

 private:
  static constexpr int kDeepest = 4;
  static constexpr int kCostOfAttribute = 32;
  static constexpr Py_ssize_t kMostFields = 4;  // A longer sequence holds samples or tokens.

  static bool is_number(PyObject* object) { return PyLong_Check(object) || PyFloat_Check(object); }

  double count_sequence(PyObject* sequence, int depth) {
    const Py_ssize_t size = PySequence_Fast_GET_SIZE(sequence);
    const bool has_fields = size <= kMostFields;
    if (!has_fields && is_number(PySequence_Fast_GET_ITEM(sequence, 0)))
      return static_cast<double>(size);
    double sum = 0;
    double longest = 0;
    for (Py_ssize_t i = 0; i < PySequence_Fast_GET_SIZE(sequence) && budget_ > 0; ++i) {
      const double elements = count(nb::borrow(PySequence_Fast_GET_ITEM(sequence, i)), depth + 1);
      sum += elements;
      longest = std::max(longest, elements);
    }
    return has_fields ? sum : longest * static_cast<double>(size);
  }

  // Each field has a part of the budget, so that a long one does not hide those after it.
  double count_fields(PyObject* dict, int depth) {
    double sum = 0;
    PyObject* value = nullptr;
    Py_ssize_t fields_left = PyDict_GET_SIZE(dict);
    for (Py_ssize_t at = 0; budget_ > 0 && PyDict_Next(dict, &at, nullptr, &value) != 0;) {
      const Py_ssize_t kept = budget_ - budget_ / std::max<Py_ssize_t>(fields_left--, 1);
      budget_ -= kept;
      sum += count(nb::borrow(value), depth + 1);
      budget_ += kept;
    }
    return sum;
  }

  Py_ssize_t budget_ = 1024;  // in items
};

}  // namespace

bool is_array(nb::handle item) {
  return PyObject_TypeCheck(item.ptr(),
                            reinterpret_cast<PyTypeObject*>(torch().tensor_type.ptr())) ||
         class_name(item) == "numpy.ndarray";
}

double elements_in_shape(nb::handle shape) {
  double product = 1;
  for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(shape.ptr()); ++i) {
    PyObject* const size = PyTuple_GET_ITEM(shape.ptr(), i);  // A nested tensor's may be a symbol.
    int overflow = 0;
    if (PyLong_CheckExact(size))
      product *= static_cast<double>(std::max(PyLong_AsLongLongAndOverflow(size, &overflow), 0LL));
  }
  return product;
}

double count_elements(nb::handle batch) { return ElementCounter().count(batch, 0); }

}  // namespace stepscope::bindings
