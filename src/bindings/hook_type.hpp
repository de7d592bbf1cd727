// Hooks: native code around one of torch's functions, or in the place of a callback.
//
// They are native for two reasons. One costs a fraction of a Python wrapper, and it has no Python
// frame: Dynamo finds nothing to compile, and tracebacks and warnings' stack levels stay the same.
#pragma once

#include <cstddef>
#include <string_view>

#include "bindings/py_session.hpp"

namespace stepscope::bindings {

// One call of a hook.
class HookCall {
 public:
  // `original` calls `target` as it would be called without the hook.
  HookCall(PyObject* target, vectorcallfunc original, PyObject* const* arguments,
           std::size_t count_and_flag, PyObject* keywords, nb::handle callback = {})
      : target_(target),
        original_(original),
        arguments_(arguments),
        count_and_flag_(count_and_flag),
        keywords_(keywords),
        callback_(callback) {}

  // What Python gave when it placed the hook.
  nb::handle callback() const { return callback_; }

  // Empty if there is no such argument.
  nb::handle positional(std::size_t index) const;
  nb::handle argument(std::size_t index) const;  // the positional ones, then the keywords'
  nb::handle last_positional() const;
  nb::handle keyword(const char* name) const;
  nb::handle given(std::size_t index, const char* name) const {  // in either way
    return positional(index).is_valid() ? positional(index) : keyword(name);
  }

  // Calls what the hook stands in for. The result is empty, and the exception set, if it raised.
  nb::object proceed() const;

  // The same for a hook that stands in for a bound method: the first argument is left out.
  nb::object proceed_with(nb::handle bound) const;

 private:
  PyObject* target_;
  vectorcallfunc original_;
  PyObject* const* arguments_;
  std::size_t count_and_flag_;
  PyObject* keywords_;
  nb::handle callback_;
};

// Returns the call's result. `owner` is null while nothing is being recorded.
using HookBody = nb::object (*)(PySession* owner, const HookCall& call);

// To catch up is to announce a step that the call has ended, and to raise an observer's error.
// That is only for hooks whose caller is the user's loop.
enum class Afterwards { kNothing, kCatchUp };
void catch_up(PySession& owner);

struct HookKind {
  HookBody body;
  Afterwards afterwards;
};

// Returns a new reference, or null with an exception set.
PyObject* run_hook(HookKind kind, const HookCall& call);

// A hook that is an object of its own. With None as `target`, it is a callback that returns None.
nb::object make_hook(HookBody body, nb::handle target, Afterwards afterwards);

}  // namespace stepscope::bindings
