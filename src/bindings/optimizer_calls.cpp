#include "bindings/optimizer_calls.hpp"

#include <algorithm>

namespace stepscope::bindings {
namespace {

nb::object current_frame() { return nb::borrow(reinterpret_cast<PyObject*>(PyEval_GetFrame())); }

bool is_on_stack(nb::handle wanted) {
  nb::object frame = current_frame();
  while (frame.is_valid() && !frame.is(wanted)) {
    auto* outer = PyFrame_GetBack(reinterpret_cast<PyFrameObject*>(frame.ptr()));
    frame = nb::steal(reinterpret_cast<PyObject*>(outer));
  }
  return frame.is_valid();
}

}  // namespace

void OptimizerCalls::drop_abandoned() {
  while (!open_.empty() && open_.back().thread == PyThreadState_Get() &&
         !is_on_stack(open_.back().frame)) {
    end_at(open_.size() - 1, false);
  }
}

std::size_t OptimizerCalls::begin(nb::handle optimizer, nb::handle frame) {
  if (!open_.empty()) drop_abandoned();
  Call call{nb::borrow(optimizer), frame.is_valid() ? nb::borrow(frame) : current_frame(),
            PyThreadState_Get(), tracker_.optimizer_begin()};
  open_.push_back(std::move(call));
  return open_.size() - 1;
}

bool OptimizerCalls::end(nb::handle optimizer) {
  for (std::size_t mark = open_.size(); mark-- > 0;) {
    if (!open_[mark].optimizer.is(optimizer)) continue;
    end_at(mark, true);
    return true;
  }
  return false;
}

void OptimizerCalls::end_in_graph(nb::handle optimizer) {
  if (end(optimizer)) return;
  end_at(0, false);
  end_at(begin(optimizer), true);
}

void OptimizerCalls::end_at(std::size_t mark, bool completed) {
  while (open_.size() > mark) {
    // Out of the list first: letting go of a frame can run any code.
    const Call call = std::move(open_.back());
    open_.pop_back();
    session_.leave(call.token);
    const bool outermost = std::ranges::count(open_, call.thread, &Call::thread) == 0;
    if (completed && outermost && open_.size() == mark) count_update(call.optimizer);
  }
}

void OptimizerCalls::count_update(nb::handle optimizer) {
  StepAnchor& anchor = tracker_.anchor();
  if (anchor_.is_valid() && anchor_().is_none()) anchor.vacate();
  const StepAnchor::Id before = anchor.anchor();
  tracker_.optimizer_stepped(optimizer.ptr());
  if (anchor.anchor() == before) return;
  anchor_ = nb::steal(PyWeakref_NewRef(optimizer.ptr(), nullptr));
  if (!anchor_.is_valid()) PyErr_Clear();
}

}  // namespace stepscope::bindings
