#include "bindings/batch_size.hpp"

#include <fmt/format.h>

#include "bindings/batch_elements.hpp"

namespace stepscope::bindings {
namespace {

std::optional<std::int64_t> to_integer(nb::handle object) {
  if (!object.is_valid() || !PyLong_CheckExact(object.ptr())) return std::nullopt;
  int overflow = 0;
  const std::int64_t value = PyLong_AsLongLongAndOverflow(object.ptr(), &overflow);
  return overflow == 0 ? std::optional(value) : std::nullopt;
}

bool is_sequence(nb::handle object) {
  return PyList_Check(object.ptr()) || PyTuple_Check(object.ptr());
}

// Looks at the leading sizes of the first few arrays in a batch.
class LeadingSizes {
 public:
  LeadingSizes(std::optional<std::int64_t> expected, BatchShapes& shapes)
      : expected_(expected), shapes_(shapes) {}

  void visit(nb::handle item, int depth) {
    if (done() || depth > kDeepest) return;
    ++visited_;
    if (is_sequence(item)) {
      // The default collation turns a field of strings into a sequence of them.
      const Py_ssize_t size = PySequence_Fast_GET_SIZE(item.ptr());
      if (size > 0 && PyUnicode_Check(PySequence_Fast_GET_ITEM(item.ptr(), 0))) return see(size);
      for (Py_ssize_t i = 0; i < PySequence_Fast_GET_SIZE(item.ptr()) && !done(); ++i) {
        visit(nb::borrow(PySequence_Fast_GET_ITEM(item.ptr(), i)), depth + 1);
      }
    } else if (PyDict_Check(item.ptr())) {
      PyObject* value = nullptr;
      for (Py_ssize_t at = 0; !done() && PyDict_Next(item.ptr(), &at, nullptr, &value) != 0;) {
        visit(nb::borrow(value), depth + 1);
      }
    } else if (is_array(item)) {
      static const nb::handle name = interned("shape");
      const nb::object shape = attribute_or_null(item, name);
      if (shape.is_valid() && PyTuple_Check(shape.ptr()) && PyTuple_GET_SIZE(shape.ptr()) > 0) {
        see(to_integer(PyTuple_GET_ITEM(shape.ptr(), 0)).value_or(0));
        shapes_.push_back(shape);
      }
    } else if (depth == 0) {  // a UserDict, such as a tokenizer's output
      static const nb::handle name = interned("data");
      const nb::object data = attribute_or_null(item, name);
      if (data.is_valid() && PyDict_Check(data.ptr())) visit(data, depth);
    }
  }

  bool matched() const { return matched_; }

  // Without a match: an epoch's last batch, or batches that the data set makes itself.
  std::int64_t agreed() const {
    return disagree_ || (expected_ && first_ > *expected_) ? 0 : first_;
  }

 private:
  static constexpr int kDeepest = 3;
  static constexpr int kMostItems = 16;
  static constexpr std::size_t kMostShapes = 4;

  bool done() const {
    return visited_ >= kMostItems || (matched_ && shapes_.size() >= kMostShapes);
  }

  void see(std::int64_t size) {
    if (first_ == 0) first_ = size;
    disagree_ = disagree_ || size != first_;
    matched_ = matched_ || size == expected_;
  }

  std::optional<std::int64_t> expected_;
  BatchShapes& shapes_;
  std::int64_t first_ = 0;
  int visited_ = 0;
  bool disagree_ = false;
  bool matched_ = false;
};

// Whether the shapes cover the whole batch, as with a tensor or a pair of them. Asking a tensor for
// its shape a second time would double the cost of the most common batches.
bool is_only_arrays(nb::handle batch, const BatchShapes& shapes) {
  PyObject* const object = batch.ptr();
  const bool is_dict = PyDict_Check(object);
  if (!is_dict && !is_sequence(batch)) return shapes.size() == 1 && is_array(batch);
  if ((is_dict ? PyDict_GET_SIZE(object) : PySequence_Fast_GET_SIZE(object)) != std::ssize(shapes))
    return false;
  PyObject* field = nullptr;
  for (Py_ssize_t i = 0, at = 0; i < std::ssize(shapes); ++i) {
    if (!is_dict) field = PySequence_Fast_GET_ITEM(object, i);
    if ((is_dict && PyDict_Next(object, &at, nullptr, &field) == 0) || !is_array(field))
      return false;
  }
  return true;
}

double elements_in_shapes(const BatchShapes& shapes) {
  double sum = 0;
  for (const nb::object& shape : shapes) sum += elements_in_shape(shape);
  return sum;
}

}  // namespace

std::optional<LoaderInfo> describe_loader(nb::handle iterator) {
  const auto get = [](nb::handle object, const char* name) {
    return attribute_or_null(object, nb::str(name));
  };
  const auto workers = to_integer(get(iterator, "_num_workers"));
  if (!workers) return std::nullopt;
  constexpr std::int64_t kIterableKind = 1;  // torch's _DatasetKind.Iterable
  return LoaderInfo{.workers = *workers,
                    .batch_size = to_integer(get(get(iterator, "_index_sampler"), "batch_size")),
                    .persistent_workers = get(iterator, "_persistent_workers").is(Py_True),
                    .pin_memory = get(iterator, "_pin_memory").is(Py_True),
                    .iterable = to_integer(get(iterator, "_dataset_kind")) == kIterableKind};
}

std::vector<pid_t> loader_workers(nb::handle iterator) {
  std::vector<pid_t> pids;
  const nb::object workers = attribute_or_null(iterator, nb::str("_workers"));
  if (!workers.is_valid() || !PyList_Check(workers.ptr())) return pids;
  for (const nb::handle worker : nb::borrow<nb::list>(workers)) {
    if (const auto pid = to_integer(attribute_or_null(worker, nb::str("pid")))) {
      pids.push_back(static_cast<pid_t>(*pid));
    }
  }
  return pids;
}

std::optional<std::int64_t> BatchShapes::second_size() const {
  if (empty() || PyTuple_GET_SIZE(front().ptr()) < 2) return std::nullopt;
  return to_integer(PyTuple_GET_ITEM(front().ptr(), 1));
}

std::string BatchShapes::to_json() const {
  std::vector<std::string> shapes;
  for (const nb::object& shape : *this) {
    std::vector<std::string> sizes;
    for (const nb::handle size : shape) {
      const auto known = to_integer(size);  // A nested tensor's may be a symbol.
      sizes.push_back(known ? std::to_string(*known) : "null");
    }
    shapes.push_back(fmt::format("[{}]", fmt::join(sizes, ", ")));
  }
  return shapes.empty() ? "" : fmt::format("[{}]", fmt::join(shapes, ", "));
}

std::int64_t count_samples(nb::handle batch, std::optional<std::int64_t> batch_size,
                           BatchShapes& shapes) {
  LeadingSizes sizes(batch_size, shapes);
  sizes.visit(batch, 0);
  shapes.set_elements(is_only_arrays(batch, shapes) ? elements_in_shapes(shapes)
                                                    : count_elements(batch));
  if (batch_size && sizes.matched()) return *batch_size;
  // A list of unstacked samples, as detection models take, alone or as a batch's first field.
  for (nb::handle list = batch; batch_size && is_sequence(list);) {
    const Py_ssize_t size = PySequence_Fast_GET_SIZE(list.ptr());
    const bool may_be_fields = list.is(batch) && size <= 3 && sizes.agreed() > 0;
    if (size == *batch_size && !may_be_fields) return size;
    if (size == 0 || !list.is(batch)) break;
    list = PySequence_Fast_GET_ITEM(list.ptr(), 0);
  }
  return sizes.agreed();
}

}  // namespace stepscope::bindings
