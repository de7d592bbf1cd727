"""Lightning: ``Trainer(profiler=StepscopeProfiler(...))`` and ``StepscopeCallback()``.

Both work with ``lightning.pytorch`` and with ``pytorch_lightning``, alone or together.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from .. import _arguments, _core, _observers, _torch_events
from .._arguments import PathLike
from .._observers import DeviceMemoryObserver, Info, Observer, ProfilerObserver
from .._schedule import ALWAYS, picklable
from . import _common
from ._lightning_loop import Callback, Loop, Profiler, logged_step

__all__ = ["StepscopeCallback", "StepscopeProfiler"]

_FOR_TORCH = ("with_flops", "with_modules", "experimental_config")
_UNUSED = ("use_cpu", "use_cuda", "acc_events")  # `activities` says it; all windows are summed.


class StepscopeProfiler(Profiler):
    """Takes the place of ``PyTorchProfiler``, and records the run in ``dirpath``.

    The arguments are ``PyTorchProfiler``'s, with ``ProfilerObserver``'s as further keywords.
    ``observers`` are told of ``fit``.
    """

    def __init__(  # noqa: PLR0913, PLR0917
        self,
        dirpath: PathLike | None = None,
        filename: str | None = None,
        group_by_input_shapes: bool = False,
        emit_nvtx: bool = False,
        export_to_chrome: bool = True,
        row_limit: int = 20,
        sort_by_key: str | None = None,
        record_module_names: bool = False,
        table_kwargs: Mapping[str, Any] | None = None,
        *,
        observers: Iterable[Observer] = (),
        **profiler_kwargs: Any,
    ) -> None:
        super().__init__(dirpath=dirpath, filename=filename)
        if emit_nvtx:
            raise ValueError(
                "emit_nvtx is for Nsight, which stepscope does not drive. Use PyTorchProfiler."
            )
        options = {name: value for name, value in profiler_kwargs.items() if name not in _UNUSED}
        if options.get("schedule", True) is None:  # as PyTorchProfiler takes it
            options["schedule"] = ALWAYS
        self._stacks_metric = options.pop("metric", "self_cpu_time_total")
        self._exports_stacks = options.pop("export_to_flame_graph", False)
        if self._exports_stacks:
            options["with_stack"] = True
        if for_torch := {name: options.pop(name) for name in _FOR_TORCH if name in options}:
            options["engine_options"] = {**for_torch, **(options.get("engine_options") or {})}
        ProfilerObserver(**options)
        self._options = options
        self._names_dir = bool(dirpath)
        self._observers = _observers.checked(observers)
        self._export_to_chrome = export_to_chrome
        self._by_shapes = bool(group_by_input_shapes and options.get("record_shapes"))
        self._module_names = record_module_names
        self._table = {**(table_kwargs or {}), "row_limit": row_limit, "sort_by": sort_by_key}
        _torch_events.check_table_options(self._table)
        self._loop: Loop | None = None
        self._lightning_module: Any = None  # The trainer sets it.

    def setup(self, stage: str, local_rank: int | None = None, log_dir: str | None = None) -> None:
        trainer = self._lightning_module.trainer
        # Local ranks would give the summaries of different nodes the same name.
        super().setup(stage, None if local_rank is None else trainer.global_rank, log_dir)
        local = self.dirpath if self.dirpath and "://" not in str(self.dirpath) else None
        options = dict(self._options)
        if self._exports_stacks and "on_trace_ready" not in options:
            options["on_trace_ready"] = self._export_stacks
        if self._export_to_chrome and "on_trace_ready" not in self._options:
            options.setdefault("tensorboard_dir", local)
        self._loop = Loop.of(trainer)
        self._loop.dir, self._loop.dir_is_default = local, not self._names_dir
        self._loop.always.append(ProfilerObserver(**options))
        self._loop.in_fit += self._observers
        self._loop.names_modules = self._module_names

    def start(self, action_name: str) -> None:
        """Phases come from stepscope's own hooks, which cost less than Lightning's actions."""

    def stop(self, action_name: str) -> None:
        pass

    def summary(self) -> str:
        """The operators of all of this rank's windows."""
        if self._loop is None or not (windows := self._loop.saved_windows):
            return ""
        rows = _core.averages_of_files(windows, self._by_shapes)
        device = self._loop.device_type if any(row.device_ns for row in rows) else None
        averages = _torch_events.averages(
            rows, self._by_shapes, bool(self._options.get("profile_memory")), device
        )
        sort_by = self._table["sort_by"] or ("device_time_total" if device else "cpu_time_total")
        table = averages.table(**{**self._table, "sort_by": sort_by})
        return str(self._stats_to_str({"records": table}))

    def _export_stacks(self, profile: Any) -> None:
        name = self._prepare_filename(f"step{profile.step_num - 1}", ".stack")
        profile.export_stacks(f"{self.dirpath}/{name}", self._stacks_metric)

    def __getstate__(self) -> dict[str, Any]:
        options = {name: picklable(value) for name, value in self._options.items()}
        return {**vars(self), "_options": options, "_loop": None, "_lightning_module": None}


class StepscopeCallback(Callback):
    """Records each stage, and sends timings and memory to the loggers every ``log_every_n_steps``.

    Args:
        dirpath: The run directory; by default ``stepscope`` in the trainer's log directory.
            A ``StepscopeProfiler``'s own ``dirpath`` wins.
        observers: Are told of ``fit``.
    """

    def __init__(
        self, dirpath: PathLike | None = None, *, observers: Iterable[Observer] = ()
    ) -> None:
        self._dir = _arguments.optional_path("dirpath", dirpath)
        self._observers = _observers.checked(observers)

    def setup(self, trainer: Any, pl_module: Any, stage: str) -> None:
        loop = Loop.of(trainer)
        if self._dir and loop.dir_is_default:
            loop.dir = self._dir
        # Not trainer.log_dir, which is a collective.
        loop.dir = loop.dir or _common.run_dir_under(trainer.profiler.dirpath)
        loop.in_fit += self._observers
        if trainer.loggers and trainer.log_every_n_steps:
            loop.always += [memory := _LoggedMemory(trainer), _ToLoggers(trainer, memory)]


class _LoggedMemory(DeviceMemoryObserver):
    def __init__(self, trainer: Any) -> None:
        device = trainer.strategy.root_device
        ours = [f"{device.type}:{device.index or 0}"] if device.type != "cpu" else []
        super().__init__(every=trainer.log_every_n_steps, devices=ours)
        # In fit, Lightning logs the steps that come before a multiple. The other stages are often
        # shorter than that, so they begin with their first batch.
        self._offset = int(trainer.state.fn == "fit")


class _ToLoggers(Observer):
    def __init__(self, trainer: Any, memory: _LoggedMemory) -> None:
        self._trainer = trainer
        self._memory = memory
        fits = trainer.state.fn == "fit"
        self._prefix = "" if fits else f"{trainer.state.fn.value}/"

    def wants_step(self, step: int) -> bool:
        return self._memory.wants_step(step)

    def on_step_end(self, info: Info) -> None:
        times = {"step": info.duration_ns or 0, **info.phases}
        figures = {_core.timing_tag(self._prefix + name): ns / 1e6 for name, ns in times.items()}
        figures.update(
            (name, info.metrics[name])
            for name in info.metrics
            if name.startswith(("memory/", "device/"))
        )
        # A later stage counts on from the end of fit, and so draws no point over fit's.
        step = info.step + (logged_step(self._trainer) if self._prefix else 0)
        for logger in self._trainer.loggers:
            logger.log_metrics(figures, step=step)
