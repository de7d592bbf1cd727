"""Reads a tensor from a device without waiting for the device."""

from __future__ import annotations

import sys
from typing import Any


class Readout:
    """A one-element tensor's value as of now. The copy is queued behind the work that makes it.

    It holds neither the tensor nor its autograd graph.
    """

    def __init__(self, tensor: Any) -> None:
        device = tensor.device
        api = getattr(sys.modules["torch"], device.type)
        self._done = api.Event()
        self._copy = tensor.detach().to("cpu", non_blocking=True)
        if hasattr(api, "current_stream"):
            self._done.record(api.current_stream(device.index))
        else:
            self._done.record()

    def is_ready(self) -> bool:
        return bool(self._done.query())

    def value(self) -> float:
        return float(self._copy.item())
