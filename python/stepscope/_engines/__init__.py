"""Chooses the engine of each window. The native one is the core's; the others need Python."""

from __future__ import annotations

import importlib

from .. import _accelerator, _diagnostics
from . import bridge, foreign
from .npu import NpuEngine
from .request import Request
from .rivals import Rivals
from .torch_profiler import TorchEngine

__all__ = ["Engines", "Request"]


class Engines:
    """The engines of one run or profile."""

    def __init__(
        self, request: Request, *, keeps_results: bool = False, alone: bool = False
    ) -> None:
        self._request = request
        self._may_start_device = alone
        self.last: foreign.Engine | None = None
        self._rank = 0
        self.keeps_results = keeps_results
        self.tensorboard_dir: str | None = None
        self.record_shapes = bool(request.flags.get("record_shapes"))
        self.max_events = request.max_events

    def on_rank(self, rank: int) -> Engines:
        self._rank = rank
        return self

    def get_ready(self) -> None:
        """Builds the bridge if it is likely to be needed."""
        importlib.import_module("torch")
        if self._choose()[0] == "native":
            bridge.load()

    def make(self) -> foreign.Engine | None:
        """``None`` for the native engine."""
        name, accelerator = self._choose()
        self.last = None
        if name == "native" and bridge.load():
            if Rivals.seem_active():
                _diagnostics.inform(
                    "rival",
                    "the script's own torch.profiler is recording too, so the times of "
                    "operators in stepscope's window include its cost.",
                )
            return None
        engine: foreign.Engine
        if name == "npu":
            engine = NpuEngine(self._request, self.tensorboard_dir, self._rank)
        else:
            engine = TorchEngine(self._request, accelerator)
        if self.keeps_results:
            self.last = engine
        return engine

    def take_last(self) -> foreign.Engine | None:
        last, self.last = self.last, None
        return last

    def _choose(self) -> tuple[str, str | None]:
        """An engine, and the kind of accelerator whose kernels it is to record."""
        request = self._request
        if request.engine in {"native", "npu"}:
            return request.engine, None
        if request.activities is None:
            accelerator = self._kind_in_use()
        else:
            asked = sorted(request.activities - {"cpu"})
            accelerator = next(filter(None, map(_present, asked)), None)
            if asked and accelerator is None:
                _diagnostics.inform(
                    "no device",
                    f"device data missing: activities asks for {' and '.join(asked)}, and torch "
                    "sees no such device. Windows hold the host's operators only.",
                )
        if request.engine != "auto":
            return request.engine, accelerator
        if accelerator == "npu":
            return "npu", accelerator
        return "torch" if accelerator or request.needs_profiler() else "native", accelerator

    def _kind_in_use(self) -> str | None:
        if backend := _accelerator.started():
            return backend.kind
        # A window that opens before the job has done anything cannot wait to see what it uses.
        if self._may_start_device or not _diagnostics.has_trained():
            return next(
                (each.kind for each in _accelerator.backends() if each.device_count()), None
            )
        return None


def _present(activity: str) -> str | None:
    """The kind of accelerator that serves an activity, if there is one."""
    if activity == "privateuse1":
        return activity  # torch.profiler will know.
    backend = _accelerator.named(activity)
    return backend.kind if backend and backend.device_count() else None
