#pragma once

#include <vector>

#include "bindings/python_calls.hpp"
#include "run/loop_tracker.hpp"

namespace stepscope::bindings {

// Pairs the beginnings and ends of optimizer steps, and tells the tracker of the outermost.
// They nest when a subclass calls super().step(), an optimizer wraps another, or a GradScaler
// calls one. torch calls no hook when a step raises, so a beginning may never get its end.
class OptimizerCalls {
 public:
  OptimizerCalls(Session& session, LoopTracker& tracker) : session_(session), tracker_(tracker) {}

  // `frame` is the one that makes the step, by default the current. Returns a mark for end_at().
  std::size_t begin(nb::handle optimizer, nb::handle frame = {});

  // Ends the innermost open step of this optimizer. False if it has none.
  bool end(nb::handle optimizer);

  // Of all steps in one compiled graph, only the last beginning and the last end are reported.
  void end_in_graph(nb::handle optimizer);

  // Ends the step that begin() gave this mark for, and any that were left open inside it.
  void end_at(std::size_t mark, bool completed);

 private:
  struct Call {
    nb::object optimizer;
    nb::object frame;  // that made the call; if it has left the stack, the step raised
    PyThreadState* thread;
    Session::Token token;
  };

  void drop_abandoned();
  void count_update(nb::handle optimizer);

  Session& session_;
  LoopTracker& tracker_;
  std::vector<Call> open_;
  nb::object anchor_;  // a weak reference
};

}  // namespace stepscope::bindings
