"""What is particular to torch.cuda: cards with UUIDs that NVML knows, and an allocator's figures.

A call that would synchronise or create a context fails the test. Times, streams and graphs are
tested on simulated_device.
"""

from types import SimpleNamespace

import torch


class FakeCuda:
    INDEX = 1  # The job's tensors are here, and the current device is 0.

    def __init__(self, monkeypatch, cards=("id0", "id1")):
        self.copies = 0
        self.stats = {}
        for index in range(len(cards)):
            self.hold(index, 512 * (index == self.INDEX))
        self.frozen = False
        self.violations = []
        device = self

        class Event:
            def __init__(self, enable_timing=False):
                pass

            def record(self, stream=None):
                device.require(stream == ("stream", device.INDEX), "an event on another device")

            def query(self):
                return not device.frozen

            def elapsed_time(self, _end):
                return 1.0

            def synchronize(self):
                device.require(False, "a synchronisation")

        for name, value in {
            "Event": Event,
            "is_initialized": lambda: True,
            "device_count": lambda: len(cards),
            "memory_allocated": lambda index: 512 * (index == self.INDEX),
            "current_stream": lambda index=0: ("stream", index),
            "get_device_properties": lambda index: SimpleNamespace(
                name="Fake", uuid=cards[index], total_memory=80 << 30
            ),
            "memory_stats_as_nested_dict": self.stats.get,
            "reset_peak_memory_stats": lambda *_: self.require(False, "a reset of the peaks"),
            "synchronize": lambda *_: self.require(False, "a synchronisation"),
        }.items():
            monkeypatch.setattr(torch.cuda, name, value)
        # Importing Lightning sets this. torch would then trust device_count, and call the driver.
        monkeypatch.delenv("PYTORCH_NVML_BASED_CUDA_CHECK", raising=False)

    def hold(self, index, allocated, peak=None, retries=0):
        peak = peak or allocated
        self.stats[index] = {
            "allocated_bytes": {"all": {"current": allocated, "peak": peak}},
            "reserved_bytes": {"all": {"current": 2 * peak, "peak": 2 * peak}},
            "num_alloc_retries": retries,
        }

    def tensor(self, value):
        """One that is on the device: reading it, or copying it with a wait, is a violation."""
        fake = self

        class OnDevice(torch.Tensor):
            is_cpu = False
            device = torch.device("cuda", self.INDEX)

            def item(self):
                fake.require(False, "reading a device tensor")

            __float__ = cpu = tolist = item

            def to(self, device, non_blocking=False):
                fake.require(non_blocking, "a copy that waits")
                fake.copies += 1
                return self.as_subclass(torch.Tensor).clone()

        return torch.as_tensor(value).as_subclass(OnDevice)

    def require(self, condition, violation):
        if not condition:
            self.violations.append(violation)
            raise RuntimeError(violation)
