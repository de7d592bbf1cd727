"""Finished windows, with the methods that torch.profiler.profile has for reading them."""

from __future__ import annotations

import importlib
import json
import os
from typing import TYPE_CHECKING, Any

from . import _arguments, _core, _torch_events
from ._arguments import PathLike

if TYPE_CHECKING:
    from ._engines import Request, foreign


class Results:
    """What ``on_trace_ready`` is given."""

    def __init__(self, request: Request) -> None:
        self.step_num = 0
        self._request = request
        self._windows: list[tuple[_core.Window, foreign.Engine | None]] = []
        self._metadata: dict[str, str] = {}
        self._events: Any = None
        self._recording = False

    def export_chrome_trace(self, path: PathLike, **_torch_options: Any) -> None:
        """Write the latest window, as often as you like. A name that ends in ``.gz`` compresses."""
        target = _arguments.path("path", path)
        if self._finished():
            self._windows[-1][0].export(target, self._header())
        elif not _core.is_disabled():
            _core.warn(f"{target} is not written, since no window was recorded.")

    def key_averages(
        self,
        group_by_input_shape: bool = False,
        group_by_stack_n: int = 0,
        group_by_overload_name: bool = False,
        include_python_functions: bool = False,
    ) -> Any:
        """Sums by operator, as torch's ``EventList``, so with ``.table(sort_by=...)``."""
        flags = self._request.flags
        # What a trace does not hold, only torch can add up.
        by_torch = {
            "group_by_stack_n": group_by_stack_n,
            "group_by_overload_name": group_by_overload_name,
            "include_python_functions": include_python_functions,
        }
        asked = {name: value for name, value in by_torch.items() if value}
        if self._torch_profilers() and (asked or "with_flops" in flags):
            events = _torch_events.joined(
                [_torch_events.counted_once(self.events())], flags, self._device()
            )
            return events.key_averages(group_by_input_shape, **asked)
        rows = _core.averages(
            [window for window, _ in self._finished()], bool(group_by_input_shape)
        )
        return _torch_events.averages(
            rows, group_by_input_shape, "profile_memory" in flags, self._device()
        )

    def events(self) -> Any:
        """Every call, as torch's ``EventList`` of ``FunctionEvent``."""
        if self._events is None:
            lists = [
                engine.profiler.events()
                if engine and engine.name == "torch"
                else _torch_events.calls(window.events())
                for window, engine in self._finished()
            ]
            flags = self._request.flags
            self._events = _torch_events.joined(lists, flags, self._device())
        return self._events

    def export_stacks(self, path: PathLike, metric: str = "self_cpu_time_total") -> None:
        """torch's own, which needs ``with_stack=True``."""
        self._torch_profiler("export_stacks", "with_stack").export_stacks(os.fspath(path), metric)

    def export_memory_timeline(self, path: PathLike, device: str | None = None) -> None:
        """torch's own, which needs ``record_shapes``, ``profile_memory`` and ``with_stack``."""
        profiler = self._torch_profiler("export_memory_timeline", "profile_memory")
        profiler.export_memory_timeline(os.fspath(path), device)

    def add_metadata(self, key: str, value: str) -> None:
        """Add a text to the top level of the traces that are exported from now on."""
        self._metadata[str(key)] = json.dumps(_sound(str(value)))

    def add_metadata_json(self, key: str, value: str) -> None:
        """The same for a value that is JSON."""
        try:
            self._metadata[str(key)] = json.dumps(json.loads(_sound(value)), allow_nan=False)
        except ValueError as error:
            raise ValueError(f"value must be JSON, and that of {key!r} is not: {error}") from None

    preset_metadata_json = add_metadata_json

    def _add(self, window: _core.Window, engine: foreign.Engine | None) -> None:
        self._windows.append((window, engine))
        self._events = None

    def _export_in_background(self, path: PathLike) -> None:
        self.export_chrome_trace(path)

    def _finished(self) -> list[tuple[_core.Window, foreign.Engine | None]]:
        if self._recording and not self._windows:
            raise _core.Error(
                "no window has been finished yet. Ask after stop() or the end of the `with` block, "
                "or in on_trace_ready."
            )
        return self._windows

    def _header(self) -> list[tuple[str, str]]:
        header = {}
        distributed = importlib.import_module("torch.distributed")
        if distributed.is_available() and distributed.is_initialized():
            rank, size = distributed.get_rank(), distributed.get_world_size()
            place = {"backend": str(distributed.get_backend()), "rank": rank, "world_size": size}
            header["distributedInfo"] = json.dumps(place)
        return [(_sound(key), value) for key, value in {**header, **self._metadata}.items()]

    def _device(self) -> str | None:
        for _, engine in self._windows:
            if engine and engine.records_device:
                return str(getattr(engine.profiler, "use_device", engine.name))
        return None

    def _torch_profilers(self) -> list[Any]:
        return [
            engine.profiler for _, engine in self._finished() if engine and engine.name == "torch"
        ]

    def _torch_profiler(self, method: str, needs: str) -> Any:
        if not (profilers := self._torch_profilers()):
            raise _core.Error(f"{method} needs a window of the torch engine: pass {needs}=True.")
        return profilers[-1]


def _sound(text: str) -> str:
    return text.encode(errors="replace").decode()
