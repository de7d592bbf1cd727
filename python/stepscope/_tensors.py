"""Reads a tensor from a device without waiting for the device."""

from __future__ import annotations

from typing import Any

from . import _accelerator
from ._core import Error


class Readout:
    """A one-element tensor's value as of now. The copy is queued behind the work that makes it.

    It holds neither the tensor nor its autograd graph.
    """

    def __init__(self, tensor: Any, backend: _accelerator.Backend) -> None:
        self._backend = backend
        self._done, stream = backend.new_event(tensor.device.index)
        self._copy = tensor.detach().to("cpu", non_blocking=True)
        self._done.record(stream)

    def is_ready(self) -> bool:
        return not self._backend.is_capturing() and bool(self._done.query())

    def value(self) -> float:
        return float(self._copy.item())


def read_late(tensor: Any) -> Readout | None:
    """``None`` while a graph is being captured, when no tensor has a value."""
    backend = _accelerator.named(tensor.device.type)
    if backend is None:
        raise Error(f"torch has no events for a {tensor.device.type} device")
    return None if backend.is_capturing() else Readout(tensor, backend)
