"""The optimizer's step hooks. They are Python, because Dynamo traces them with a compiled step.

Traced, a native call would break the graph. So there they only assign to an attribute, which
Dynamo does after the graph has run, and which the core notices.
"""

from __future__ import annotations

import sys
import threading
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
_announce = _core.hook("announce")
_once = Patches()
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
    elif _end(optimizer):
        _announce_after_range()


def _announce_after_range() -> None:
    """Lets a window open or close as soon as torch's range around the step has ended.

    Inside it, the range would belong to two windows, and torch.profiler would end it in memory
    that it has freed. If the range never ends, as in compiled code, the next hook catches up.
    """
    _once.undo()
    packet = sys.modules["torch"].ops.profiler._record_function_exit
    end_range = packet._RecordFunction
    thread = threading.get_ident()

    def end_and_announce(record: object) -> None:
        end_range(record)
        if threading.get_ident() == thread:
            _once.undo()
            _announce()

    _once.replace(packet, "_RecordFunction", end_and_announce)


def place(patches: Patches, torch: ModuleType) -> None:
    global _being_traced  # noqa: PLW0603
    _being_traced = torch.compiler.is_dynamo_compiling
    optimizer = sys.modules["torch.optim.optimizer"]
    patches.on_undo(optimizer.register_optimizer_step_pre_hook(_before_step).remove)
    patches.on_undo(optimizer.register_optimizer_step_post_hook(_after_step).remove)
    patches.on_undo(_once.undo)
    # Not its step(), which Dynamo can trace if scaling is off. This reads a tensor, so it cannot.
    patches.wrap(torch.amp.GradScaler, "_maybe_opt_step", "scaler_step")
