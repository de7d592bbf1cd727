"""Timing events on the accelerator in use. Nothing here initialises a device or waits for it."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import Any

KINDS = ("cuda", "npu", "xpu")  # ROCm is "cuda" too


class Events:
    """Numbered events, which the core records at changes of phase and reads once they are done."""

    def __init__(self, api: Any, index: int) -> None:
        self._api = api
        self._index = index
        self._events: list[Any] = []

    def record(self, slot: int) -> None:
        if slot == len(self._events):
            self._events.append(self._api.Event(enable_timing=True))
        self._events[slot].record(self._api.current_stream(self._index))

    def has_completed(self, slot: int) -> bool:
        return bool(self._events[slot].query())

    def elapsed_ms(self, start: int, end: int) -> float:
        return float(self._events[start].elapsed_time(self._events[end]))


def find() -> Events | None:
    """Events on the device that holds most of this process's tensors, if any does."""
    api, indices = _in_use()
    return Events(api, indices[0]) if indices else None


def facts() -> dict[str, str]:
    api, indices = _in_use()
    if not indices:
        return {}
    properties = [api.get_device_properties(index) for index in sorted(indices)]
    prefix = "GPU-" if api is sys.modules["torch"].cuda else ""
    return {
        "devices": ",".join(f"{prefix}{p.uuid}" for p in properties if hasattr(p, "uuid")),
        "device_name": str(properties[0].name),
    }


def started_kinds() -> Iterator[tuple[str, Any]]:
    """The kinds of accelerator that the job has initialised, each with its module."""
    for kind in KINDS:
        api = getattr(sys.modules.get("torch"), kind, None)
        if api is not None and hasattr(api, "memory_allocated") and api.is_initialized():
            yield kind, api


def _in_use() -> tuple[Any, list[int]]:
    """A device module such as ``torch.cuda``, and its devices with tensors, the fullest first.

    Not the current device: a job on ``cuda:1`` may never have touched that one, and an event
    there would create a context.
    """
    for _, api in started_kinds():
        held = {index: api.memory_allocated(index) for index in range(api.device_count())}
        if indices := sorted((i for i in held if held[i] > 0), key=lambda i: -held[i]):
            return api, indices
    return None, []
