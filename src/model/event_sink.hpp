#pragma once

#include "model/events.hpp"
#include "model/names.hpp"

namespace stepscope::model {

// Consumes the events of one source. A sink overrides the methods for the events that it needs.
//
// Events come in no particular order, one at a time, and possibly on different threads. A sink that
// needs them by time keeps them in a SpanLog.
class EventSink {
 public:
  EventSink() = default;
  EventSink(const EventSink&) = delete;
  EventSink& operator=(const EventSink&) = delete;
  virtual ~EventSink() = default;

  virtual void on_step(const StepMark& /*mark*/) {}
  virtual void on_span(const Span& /*span*/) {}
  virtual void on_python_call(const PythonCall& /*call*/) {}
  virtual void on_runtime_call(const RuntimeCall& /*call*/) {}
  virtual void on_launch(const LaunchMark& /*launch*/) {}
  virtual void on_device_work(const DeviceWork& /*work*/) {}
  virtual void on_host_collective(const HostCollective& /*call*/) {}
  virtual void on_allocation(const Allocation& /*allocation*/) {}

  // The producer adds to these before it delivers an event that refers to them.
  Names names;
  Tracks tracks;
};

}  // namespace stepscope::model
