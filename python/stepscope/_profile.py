"""A drop-in for ``torch.profiler.profile``."""

from __future__ import annotations

import atexit
import os
from collections.abc import Callable, Iterable, Mapping
from types import TracebackType
from typing import Any

from . import _arguments, _core, _engines, _schedule
from ._arguments import PathLike
from ._results import Results


class profile(Results):
    """``torch.profiler.profile``, on the cheapest engine that gives all that is asked for.

    ``engine`` and ``engine_options`` are those of ``ProfilerObserver``. Used alone, it leaves no
    file but those that you ask for. Inside a run, that gets its windows too.
    """

    def __init__(  # noqa: PLR0913
        self,
        *,
        activities: Iterable[Any] | None = None,
        schedule: _schedule.ScheduleLike | None = None,
        on_trace_ready: Callable[[Any], object] | None = None,
        record_shapes: bool = False,
        profile_memory: bool = False,
        with_stack: bool = False,
        with_flops: bool = False,
        with_modules: bool | None = None,
        experimental_config: Any = None,
        execution_trace_observer: Any = None,
        acc_events: bool = False,
        use_cuda: bool | None = None,
        custom_trace_id_callback: Callable[[], str] | None = None,
        post_processing_timeout_s: float | None = None,
        engine: str = "auto",
        engine_options: Mapping[str, Any] | None = None,
    ) -> None:
        if schedule is not None:
            _schedule.to_native(schedule)
        _arguments.callable_or_none("on_trace_ready", on_trace_ready)
        if use_cuda is not None:
            activities = ["cpu", "cuda"] if use_cuda else ["cpu"]
        flags = {
            "record_shapes": record_shapes,
            "profile_memory": profile_memory,
            "with_stack": with_stack,
            "with_flops": with_flops,
            "with_modules": with_modules,
            "experimental_config": experimental_config,
            "execution_trace_observer": execution_trace_observer,
            "custom_trace_id_callback": custom_trace_id_callback,
            "post_processing_timeout_s": post_processing_timeout_s,
        }
        given = {name: value for name, value in flags.items() if value}
        super().__init__(_engines.Request(engine, engine_options, activities, given))
        self.schedule = schedule or _schedule.ALWAYS
        self.on_trace_ready = on_trace_ready
        self.record_steps = schedule is not None
        self.record_shapes = record_shapes
        self.profile_memory = profile_memory
        self.with_stack = with_stack
        self.with_flops = with_flops
        self.acc_events = acc_events
        self._engines = _engines.Engines(self._request, keeps_results=True, alone=True)
        self._native: _core.Profile | None = None
        self._has_started = False
        self._pid = 0

    @property
    def current_action(self) -> Any:
        """The ``ProfilerAction`` of the step in progress."""
        return self.schedule(self.step_num)

    @property
    def profiler(self) -> Any:
        """torch's inner profiler where there is one, else this object."""
        profilers = [] if self._recording else self._torch_profilers()
        return profilers[-1].profiler if profilers else self

    def start(self) -> None:
        """Begin the schedule. The bridge is compiled now if it never was."""
        if self._recording or _core.is_disabled():
            return
        schedule = _schedule.to_native(self.schedule)
        self._native = _core.Profile(schedule, self.record_steps, self._engines, self._on_window)
        self._recording = self._has_started = True
        self._pid = os.getpid()
        atexit.register(self.stop)
        self._native.start(self.step_num)

    def step(self) -> None:
        """End a step and begin the next."""
        self.step_num += 1
        if self._native and self._pid == os.getpid():
            self._native.begin_step(self.step_num)
        elif self.record_steps and not self._has_started:
            self.start()

    def stop(self) -> None:
        """Close an open window, and wait for the files that are being written."""
        self.__exit__(None, None, None)

    def toggle_collection_dynamic(self, enable: bool, activities: Iterable[Any]) -> None:
        """Stop or resume recording inside a window."""
        if (engine := self._engines.last) is not None:
            engine.profiler.toggle_collection_dynamic(enable, activities)
        elif self._native and any(each.name == "CPU" for each in activities):
            self._native.set_paused(not enable)

    def set_custom_trace_id_callback(self, callback: Callable[[], str]) -> None:
        """torch's own, so windows from now on use the torch engine."""
        self._request.flags["custom_trace_id_callback"] = callback

    def get_trace_id(self) -> str | None:
        """torch's id of the latest window; the native engine's have none."""
        profilers = self._torch_profilers() if self._windows else []
        return str(profilers[-1].get_trace_id()) if profilers else None

    def __enter__(self) -> profile:
        self.start()
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if not self._recording or self._native is None or self._pid != os.getpid():
            return
        self._recording = False
        atexit.unregister(self.stop)
        try:
            self._native.stop(error is not None)
        finally:
            self._native = None
            if observer := self._request.flags.get("execution_trace_observer"):
                observer.cleanup()

    def _on_window(self, window: _core.Window) -> None:
        if not self.acc_events:
            self._windows.clear()
        self._add(window, self._engines.take_last())
        if self.on_trace_ready:
            self.on_trace_ready(self)

    def _export_in_background(self, path: PathLike) -> None:
        if self._native and self._windows:
            self._native.export_later(self._windows[-1][0], path, self._header())
        else:
            self.export_chrome_trace(path)


class tensorboard_trace_handler:
    """An ``on_trace_ready`` that writes ``WORKER.TIME.pt.trace.json`` into a folder.

    It writes in the background, and ``stop()`` waits for it.
    """

    def __init__(
        self,
        dir_name: PathLike,
        worker_name: str | None = None,
        use_gzip: bool = False,
        use_python_export: bool = False,
    ) -> None:
        self._dir = _arguments.path("dir_name", dir_name)
        self._worker = worker_name
        self._gzip = bool(use_gzip)

    def __call__(self, profiler: Any) -> None:
        worker = self._worker or f"{os.uname().nodename}_{os.getpid()}"
        path = _core.tensorboard_trace_path(self._dir, worker, self._gzip)
        if isinstance(profiler, Results):
            profiler._export_in_background(path)
        else:
            os.makedirs(self._dir, exist_ok=True)
            profiler.export_chrome_trace(str(path))
