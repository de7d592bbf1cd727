"""Tiny training jobs that time their own phases with events, and know nothing of stepscope."""

from __future__ import annotations

import contextlib
import gc
import statistics
import time
from collections.abc import Iterable, Iterator
from typing import Any

from .accelerator import Accelerator, torch

STEPS = 40
WARMUP_STEPS = 10
FORWARD_MS = 8  # Backward takes about twice that.
OPTIMIZER_MS = 4
STEP_MS = 3 * FORWARD_MS + OPTIMIZER_MS


class _SlowSgd(torch.optim.SGD):  # type: ignore[misc]
    accelerator: Accelerator

    def step(self, closure: None = None) -> None:
        self.accelerator.keep_busy(OPTIMIZER_MS)
        super().step()


class _Batches(torch.utils.data.IterableDataset):  # type: ignore[misc]
    """The batch is on the device already: a copy from the host could wait for the device."""

    def __init__(self, batch: Any, delay_ms: float) -> None:
        self._batch = batch
        self._delay_ms = delay_ms

    def __iter__(self) -> Iterator[Any]:
        while True:
            if self._delay_ms:
                time.sleep(self._delay_ms / 1e3)
            yield self._batch


class Tiny:
    """A step that costs the device next to nothing, so that its time is the host's."""

    def __init__(self, accelerator: Accelerator) -> None:
        self._model = torch.nn.Linear(4, 4).to(accelerator.device)
        self._optimizer = torch.optim.SGD(self._model.parameters(), lr=1e-6)
        self._batches = _loader(torch.ones(2, 4, device=accelerator.device), 0)

    def step(self) -> None:
        self._optimizer.zero_grad()
        self._model(next(self._batches)).sum().backward()
        self._optimizer.step()


class Eager:
    """A device-bound loop. It reads its loss every tenth step, and between those runs ahead."""

    fetch_ms: float = FORWARD_MS / 2

    def __init__(self, accelerator: Accelerator) -> None:
        self.accelerator = accelerator
        size, device = accelerator.size, accelerator.device
        torch.manual_seed(0)
        layer = torch.nn.Linear(size, size, bias=False, device=device)
        torch.nn.init.eye_(layer.weight)
        self.layers = accelerator.products_in(FORWARD_MS)
        self.model = torch.nn.Sequential(*[layer] * self.layers)
        self.optimizer = _SlowSgd(layer.parameters(), lr=0.01)
        self.optimizer.accelerator = accelerator
        self.batch = torch.randn(size, size, device=device)
        self._losses: list[Any] = []
        self._marks: list[Any] = []
        self._phases: list[str] = []

    def train(self) -> None:
        self.batches = _loader(self.batch, self.fetch_ms)
        for step in range(STEPS):
            if step == WARMUP_STEPS:
                self._marks, self._phases = [self.accelerator.mark()], []
            self._losses.append(self.step().detach().clone())
            if step % 10 == 0:
                self._losses[-1].item()
        self.accelerator.api.synchronize()

    def step(self) -> Any:
        with self.timed("data"):
            batch = self.fetch()
        self.optimizer.zero_grad()
        with self.timed("forward"):
            output = self.model(batch)
        loss = output[0].square().mean()
        with self.timed("backward"):
            loss.backward()
        self.communicate(loss)
        with self.timed("optimizer"):
            self.optimizer.step()
        return loss

    def fetch(self) -> Any:
        return next(self.batches)

    def communicate(self, loss: Any) -> None:
        pass

    @contextlib.contextmanager
    def timed(self, phase: str) -> Iterator[None]:
        with torch.profiler.record_function(f"doctor/{phase}"):
            self._marks.append(self.accelerator.mark())
            yield
            self._marks.append(self.accelerator.mark())
        self._phases += ["other", phase]

    def losses(self) -> list[float]:
        return [loss.item() for loss in self._losses]

    def true_ns(self) -> dict[str, float]:
        """The medians after warm-up, by the job's own events: of each phase, and of the "step"."""
        intervals = self.accelerator.intervals(self._marks)
        each = len(intervals) // (STEPS - WARMUP_STEPS)
        steps = [intervals[start : start + each] for start in range(0, len(intervals), each)]
        medians = {"step": statistics.median(map(sum, steps))}
        for index, phase in enumerate(self._phases[:each]):
            if phase != "other":
                medians[phase] = statistics.median(step[index] for step in steps)
        return medians


class Starved(Eager):
    fetch_ms = 2 * STEP_MS


class SideStream(Eager):
    """Fetches on a stream of its own, which is idle while the main one is steps behind the host."""

    def __init__(self, accelerator: Accelerator) -> None:
        super().__init__(accelerator)
        self._stream = accelerator.api.Stream()
        self._stream.wait_stream(accelerator.api.current_stream())

    def fetch(self) -> Any:
        api = self.accelerator.api
        with api.stream(self._stream):
            batch = next(self.batches).clone()
        api.current_stream().wait_stream(self._stream)
        batch.record_stream(api.current_stream())
        return batch


class Compiled(Eager):
    def __init__(self, accelerator: Accelerator, **options: str) -> None:
        super().__init__(accelerator)
        torch.compiler.reset()
        self.model = torch.compile(self.model, **options)


class Replayed(Eager):
    """Captures a whole step in a graph. Each replay is a step."""

    _EAGER_STEPS = 3

    def step(self) -> Any:
        if len(self._losses) <= self._EAGER_STEPS:
            self._prepare()
        if len(self._losses) >= self._EAGER_STEPS:
            with self.timed("replay"):
                self._graph.replay()
        return self._loss

    def _prepare(self) -> None:
        """A few steps on the stream of the capture, as torch asks, and then the capture."""
        api = self.accelerator.api
        if not self._losses:
            self._stream = api.Stream()
        api.synchronize()
        self.optimizer.zero_grad()
        with api.stream(self._stream):
            if len(self._losses) < self._EAGER_STEPS:
                self._update()
            else:
                gc.collect()  # Freeing an earlier job's graph would spoil the capture.
                self._graph = self.accelerator.graph_class()()
                self._graph.capture_begin()
                self._update()
                self._graph.capture_end()
        api.synchronize()

    def _update(self) -> None:
        loss = self.model(self.batch)[0].square().mean()
        loss.backward()
        self.optimizer.step()
        self._loss: Any = loss.detach()


class BlockingCollective(Eager):
    """DistributedDataParallel, and a blocking all-reduce of the loss."""

    def __init__(self, accelerator: Accelerator) -> None:
        super().__init__(accelerator)
        self.model = torch.nn.parallel.DistributedDataParallel(self.model)

    def communicate(self, loss: Any) -> None:
        total = loss.detach().clone()
        with self.timed("communication"):
            torch.distributed.all_reduce(total)


class LateCollective(Eager):
    """With one rank a collective takes no time. This one is queued behind work on another stream,
    which makes the main stream wait as it would for a slow rank."""

    def __init__(self, accelerator: Accelerator) -> None:
        super().__init__(accelerator)
        self._stream = accelerator.api.Stream()
        self._total = torch.zeros(1, device=accelerator.device)

    def communicate(self, loss: Any) -> None:
        api = self.accelerator.api
        self._stream.wait_stream(api.current_stream())
        with api.stream(self._stream):
            self.accelerator.keep_busy(FORWARD_MS)
            work = torch.distributed.all_reduce(self._total, async_op=True)
        with self.timed("communication"):
            work.wait()


def _loader(batch: Any, delay_ms: float) -> Iterator[Any]:
    loader: Iterable[Any] = torch.utils.data.DataLoader(_Batches(batch, delay_ms), batch_size=None)
    return iter(loader)
