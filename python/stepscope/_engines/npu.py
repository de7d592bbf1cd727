"""The ``npu`` engine: torch_npu's profiler, for Ascend devices."""

from __future__ import annotations

import contextlib
import importlib
import os
import shutil
import sys
import tempfile
from typing import Any

from .._core import Error
from . import foreign
from .request import Request

# torch_npu's own way to turn a recording into a trace afterwards, in another process.
_ANALYSE = "import sys; from torch_npu.profiler.profiler import analyse; analyse(sys.argv[1])"
_FLAGS = ("record_shapes", "profile_memory", "with_stack", "with_flops", "with_modules")


class NpuEngine(foreign.Engine):
    """torch_npu's methods swallow their exceptions, so success is judged by what is on disk."""

    name = "npu"

    def __init__(self, request: Request, tensorboard_dir: str | None, rank: int) -> None:
        super().__init__()
        self._request = request
        self._tensorboard_dir = tensorboard_dir
        self._worker = f"rank{rank}"
        self._folder = ""
        self._earlier: set[str] = set()
        self.records_device = request.activities != {"cpu"}
        self.fills_tensorboard_dir = tensorboard_dir is not None

    def _prepare(self) -> None:
        try:
            self._api: Any = importlib.import_module("torch_npu.profiler")
        except ImportError as error:
            raise Error(f"the npu engine needs torch_npu ({error}). Install it with pip") from None

    def _start(self) -> None:
        api, request = self._api, self._request
        self._folder = os.path.abspath(
            self._tensorboard_dir or tempfile.mkdtemp(prefix="stepscope-")
        )
        os.makedirs(self._folder, exist_ok=True)
        self._earlier = self._recordings()
        activities = [api.ProfilerActivity.NPU] if self.records_device else []
        if request.activities is None or "cpu" in request.activities:
            activities.append(api.ProfilerActivity.CPU)
        config = request.flags.get("experimental_config") or api._ExperimentalConfig(
            profiler_level=getattr(
                api.ProfilerLevel, request.options.get("level", "level0").title()
            ),
            aic_metrics=getattr(
                api.AiCMetrics, request.options.get("aic_metrics", "PipeUtilization")
            ),
            l2_cache=bool(request.options.get("l2_cache", False)),
        )
        self.profiler = api.profile(
            activities=activities,
            on_trace_ready=api.tensorboard_trace_handler(
                self._folder, worker_name=self._worker, analyse_flag=False
            ),
            experimental_config=config,
            **{name: bool(request.flags.get(name)) for name in _FLAGS},
        )
        self.profiler.start()

    def _stop(self) -> None:
        if self.profiler is None:
            return
        try:
            self.profiler.stop()
        finally:
            if not getattr(self.profiler, "stopped", True):
                self._switch_off()

    def _switch_off(self) -> None:
        """torch_npu waits for the device before it stops. If that fails, it records for good."""
        with contextlib.suppress(AttributeError):
            self.profiler.prof_if.activities.discard(self._api.ProfilerActivity.NPU)
            self.profiler.stop()

    def _export(self) -> foreign.Trace:
        recordings = self._recordings() - self._earlier
        if not recordings:
            self._discard()
            raise Error(f"torch_npu recorded nothing in {self._folder}; its own messages say why")
        recording = os.path.join(self._folder, max(recordings))
        return foreign.Trace(
            os.path.join(recording, "ASCEND_PROFILER_OUTPUT", "trace_view.json"),
            None if self._tensorboard_dir else self._folder,
            [sys.executable, "-c", _ANALYSE, recording],
            {},
        )

    def _discard(self) -> None:
        if not self._folder:
            return
        ours = self._recordings() - self._earlier if self._tensorboard_dir else {""}
        for name in ours:
            shutil.rmtree(os.path.join(self._folder, name), ignore_errors=True)

    def _recordings(self) -> set[str]:
        prefix = f"{self._worker}_{os.getpid()}_"
        return {name for name in os.listdir(self._folder) if name.startswith(prefix)}
