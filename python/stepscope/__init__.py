"""A training profiler that you can leave on."""

from . import _active
from ._core import Error, __version__
from ._report import Report, load
from ._run import Run, log, phase, set_step, step

__all__ = ["Error", "Report", "Run", "__version__", "load", "log", "phase", "set_step", "step"]

_active.start_if_launched()
