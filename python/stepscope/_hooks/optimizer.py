"""The optimizer's step hooks. They are Python, because Dynamo traces them with a compiled step.

Traced, a native call would break the graph. So there they only assign to an attribute, which
Dynamo does after the graph has run, and which the core notices.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from types import ModuleType

from .. import _core
from .patches import Patches


class _Assigned:
    begin: object
    end: object


_assigned = _Assigned()
_begin = _core.hook("optimizer_begin")
_end = _core.hook("optimizer_end")
_being_traced: Callable[[], bool] = bool
_core.watch_assignments(_assigned, "begin", _begin)
_core.watch_assignments(_assigned, "end", _core.hook("optimizer_end_in_graph"))


def _before_step(optimizer: object, _args: object, _kwargs: object) -> None:
    if _being_traced():
        _assigned.begin = optimizer
    else:
        _begin(optimizer, sys._getframe(1))


def _after_step(optimizer: object, _args: object, _kwargs: object) -> None:
    if _being_traced():
        _assigned.end = optimizer
    else:
        _end(optimizer)


def place(patches: Patches, torch: ModuleType) -> None:
    global _being_traced  # noqa: PLW0603
    _being_traced = torch.compiler.is_dynamo_compiling
    optimizer = sys.modules["torch.optim.optimizer"]
    patches.on_undo(optimizer.register_optimizer_step_pre_hook(_before_step).remove)
    patches.on_undo(optimizer.register_optimizer_step_post_hook(_after_step).remove)
    # Not its step(), which Dynamo can trace if scaling is off. This reads a tensor, so it cannot.
    patches.wrap(torch.amp.GradScaler, "_maybe_opt_step", "scaler_step")
