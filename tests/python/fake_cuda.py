"""torch.cuda's timing events and graphs, as their documentation and source describe them.

The device is one queue. It runs behind the host by whatever `launch` has put on it, and every
call that would synchronise, create a context, or disturb a capture fails the test.
"""

import time
from types import SimpleNamespace

import torch


class FakeCuda:
    INDEX = 1  # The job's tensors are here, and the current device is 0.

    def __init__(self, monkeypatch):
        self.busy_until = 0
        self.capturing = False
        self.frozen = False
        self.events_made = 0
        self.violations = []
        device = self

        class Event:
            def __init__(self, enable_timing=False):
                device.require(enable_timing, "an event without timing")
                device.events_made += 1
                self.done_at = None

            def record(self, stream=None):
                device.require(stream == ("stream", device.INDEX), "an event on another device")
                device.require(not device.capturing, "record during a capture")
                self.done_at = max(time.monotonic_ns(), device.busy_until)

            def query(self):
                device.require(not device.capturing, "query during a capture")
                return not device.frozen and self.done_at <= time.monotonic_ns()

            def elapsed_time(self, end):
                device.require(self.query() and end.query(), "elapsed_time of unfinished events")
                return (end.done_at - self.done_at) / 1e6

            def synchronize(self):
                device.require(False, "a synchronisation")

        class Graph:
            def capture_begin(self):
                device.capturing = True

            def capture_end(self):
                device.capturing = False

            def replay(self):
                device.launch(0.002)

        for name, value in {
            "Event": Event,
            "CUDAGraph": Graph,
            "is_initialized": lambda: True,
            "device_count": lambda: 2,
            "memory_allocated": lambda index: 512 * (index == self.INDEX),
            "current_stream": lambda index=0: ("stream", index),
            "get_device_properties": lambda index: SimpleNamespace(name="Fake", uuid=f"id{index}"),
            "synchronize": Event.synchronize,
        }.items():
            monkeypatch.setattr(torch.cuda, name, value)

    def require(self, condition, violation):
        if not condition:
            self.violations.append(violation)
            raise RuntimeError(violation)

    def launch(self, seconds):
        self.busy_until = max(time.monotonic_ns(), self.busy_until) + int(seconds * 1e9)

    def drain(self):
        time.sleep(max(self.busy_until - time.monotonic_ns(), 0) / 1e9 + 0.001)
