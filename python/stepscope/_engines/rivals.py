"""Other users of torch.profiler in this process.

torch does not keep two apart: the second wipes the first, whose export then crashes the process.
"""

from __future__ import annotations

import contextlib
import gc
import sys
from collections.abc import Callable, Iterator
from typing import Any

from .._hooks.patches import Patches

_ENTRANCES = ("_prepare_profiler", "_enable_profiler")


class Rivals:
    def __init__(self, give_way: Callable[[], None]) -> None:
        self._give_way = give_way
        self._patches = Patches()
        self._ours = False

    @staticmethod
    def seem_active() -> bool:
        """Quick, but blind to a profiler that is warming up."""
        return bool(sys.modules["torch"].autograd._profiler_enabled())

    def are_active(self) -> bool:
        module = sys.modules["torch"].autograd.profiler
        if self.seem_active() or getattr(module, "_is_profiler_enabled", False):
            return True
        # torch keeps no note of a profiler that is warming up, but the collector knows of it.
        return any(
            type(each) is module.profile
            and getattr(each, "entered", False)
            and each.kineto_results is None
            for each in gc.get_referrers(module.profile)
        )

    def watch(self) -> None:
        """From now on, ``give_way`` is called just before any other profiler starts."""
        module = sys.modules["torch"].autograd.profiler
        for name in _ENTRANCES:
            self._patches.replace(module, name, self._guarded(getattr(module, name)))

    def stop_watching(self) -> None:
        self._patches.undo()

    @contextlib.contextmanager
    def ours(self) -> Iterator[None]:
        self._ours = True
        try:
            yield
        finally:
            self._ours = False

    def _guarded(self, entrance: Callable[..., Any]) -> Callable[..., Any]:
        def enter(*arguments: Any, **keywords: Any) -> Any:
            if not self._ours:
                self._give_way()
            return entrance(*arguments, **keywords)

        return enter
