"""A training profiler that you can leave on."""

import importlib as _importlib
import typing as _typing

from . import _active
from ._core import Error, __version__
from ._observers import DeviceMemoryObserver, Info, Observer, ProfilerObserver, TensorBoardObserver
from ._profile import profile, tensorboard_trace_handler
from ._report import Report, load
from ._run import Run, log, phase, set_step, step
from ._schedule import schedule, step_range

__all__ = [
    "DeviceMemoryObserver",
    "Error",
    "Info",
    "Observer",
    "ProfilerObserver",
    "Report",
    "Run",
    "TensorBoardObserver",
    "__version__",
    "load",
    "log",
    "phase",
    "profile",
    "schedule",
    "set_step",
    "step",
    "step_range",
    "tensorboard_trace_handler",
]

_TORCH_NAMES = ("ProfilerAction", "ProfilerActivity", "record_function", "supported_activities")


def __getattr__(name: str) -> _typing.Any:
    """These names are torch.profiler's own, and asking for one imports torch."""
    if name not in _TORCH_NAMES:
        raise AttributeError(f"module 'stepscope' has no attribute {name!r}")
    globals()[name] = value = getattr(_importlib.import_module("torch.profiler"), name)
    return value


_active.start_if_launched()
