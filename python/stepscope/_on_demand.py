"""The engines of windows that no schedule has asked for. None makes a job wait for a compiler."""

from __future__ import annotations

import contextlib
import sys

from . import _accelerator, _core
from ._engines import Engines, Request, bridge
from ._engines.rivals import Rivals


def engines(rank: int, automatic: bool, max_events: int) -> Engines:
    """Raises ``Error`` if there can be no such window."""
    if "torch" not in sys.modules:
        raise _core.Error("the job does not use torch, so it has no operators to record")
    native = _bridge_is_built()
    if automatic and (not native or Rivals.seem_active()):
        raise _core.Error("only the native engine opens by itself")
    if automatic or (native and not _accelerator.started()):
        request = Request("native", {"max_events": max_events}, None, {})
    else:
        request = Request("auto" if _accelerator.started() else "torch", None, None, {})
    return Engines(request).on_rank(rank)


def _bridge_is_built() -> bool:
    with contextlib.suppress(_core.Error, OSError):
        return bridge.cached_path().exists() and bridge.load()
    return False
