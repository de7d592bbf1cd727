"""The accelerator at hand, and matrix products that take a known time on it."""

from __future__ import annotations

import importlib
import itertools
import time
from typing import Any

torch: Any = importlib.import_module("torch")

_SHORTEST_PRODUCT_NS = 1_000_000
_LONGEST_PRODUCT_NS = 4_000_000
_LARGEST_SIZE = 8192


def find_kind() -> str | None:
    """Such as "cuda". torch before 2.6 has no ``torch.accelerator``."""
    if hasattr(torch, "accelerator") and torch.accelerator.is_available():
        return str(torch.accelerator.current_accelerator().type)
    return "cuda" if torch.cuda.is_available() else None


class Accelerator:
    """Finds a size at which a product takes the device ten times as long as its launch."""

    def __init__(self, kind: str) -> None:
        self.kind = kind
        self.api = getattr(torch, kind)
        self.device = torch.empty(1, device=kind).device
        self.size = 32
        while True:
            self._operands = torch.zeros(2, self.size, self.size, device=self.device).unbind()
            # The least of several, since the first loads a library and others can be disturbed.
            trials = [self._time_products(4) for _ in range(5)]
            self.product_ns, launch_ns = map(min, zip(*trials, strict=True))
            # With blocking launches the host never runs ahead, whatever the size.
            wanted = min(max(_SHORTEST_PRODUCT_NS, 10 * launch_ns), _LONGEST_PRODUCT_NS)
            if self.product_ns >= wanted or self.size >= _LARGEST_SIZE:
                break
            self.size = (self.size * 5 // 4 + 15) // 16 * 16

    def _time_products(self, count: int) -> tuple[float, float]:
        """The nanoseconds of one on the device, and of its launch on the host."""
        start, began = self.mark(), time.perf_counter_ns()
        for _ in range(count):
            torch.mm(*self._operands)
        launches = time.perf_counter_ns() - began
        (elapsed,) = self.intervals([start, self.mark()])
        return elapsed / count, launches / count

    def products_in(self, milliseconds: float) -> int:
        return max(round(milliseconds * 1e6 / self.product_ns), 1)

    def keep_busy(self, milliseconds: float) -> None:
        """Queues about so much work on the current stream."""
        for _ in range(self.products_in(milliseconds)):
            torch.mm(*self._operands)

    def queue_backlog(self, milliseconds: float) -> None:
        """Like ``keep_busy``, in 16 times fewer launches: a driver's queue holds about 1,000."""
        tall = torch.zeros(4 * self.size, 2 * self.size, device=self.device)
        for _ in range(self.products_in(milliseconds / 16)):
            torch.mm(tall, tall[: 2 * self.size])

    def mark(self) -> Any:
        """A timing event on the current stream."""
        event = self.api.Event(enable_timing=True)
        event.record()
        return event

    def intervals(self, marks: list[Any]) -> list[float]:
        """Waits for the device, and gives the nanoseconds from each mark to the next."""
        self.api.synchronize()
        return [start.elapsed_time(end) * 1e6 for start, end in itertools.pairwise(marks)]

    def graph_class(self) -> Any:
        """Such as ``torch.cuda.CUDAGraph``, or ``None``."""
        own = [name for name in dir(self.api) if name.lower() == f"{self.kind}graph"]
        if own:
            return getattr(self.api, own[0])
        return getattr(getattr(torch, "accelerator", None), "Graph", None)
