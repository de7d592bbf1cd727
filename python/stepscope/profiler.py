"""The names of ``torch.profiler`` under the same path, so that only the package changes."""

from typing import Any

import stepscope

from ._profile import profile, tensorboard_trace_handler
from ._schedule import schedule

__all__ = ["profile", "schedule", "tensorboard_trace_handler"]


def __getattr__(name: str) -> Any:
    """``record_function``, ``ProfilerActivity`` and the like, which are torch's own."""
    return stepscope.__getattr__(name)
