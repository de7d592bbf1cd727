"""Changes to other modules that can be undone."""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import ModuleType

from .. import _core

_ABSENT = object()


class Patches:
    def __init__(self) -> None:
        self._undo: list[Callable[[], object]] = []

    def on_undo(self, action: Callable[[], object]) -> None:
        self._undo.append(action)

    def replace(self, owner: object, name: str, value: object) -> None:
        before = vars(owner).get(name, _ABSENT)
        setattr(owner, name, value)

        def restore() -> None:
            # Someone may have wrapped our hook since. It stays then, and only passes calls on.
            if vars(owner).get(name) is not value:
                return
            if before is _ABSENT:
                delattr(owner, name)
            else:
                setattr(owner, name, before)

        self.on_undo(restore)

    def wrap(self, owner: object, name: str, kind: str) -> None:
        """Put the core's hook of this kind around a function or method."""
        target = getattr(owner, name)
        hook = functools.update_wrapper(_core.hook(kind, target), target)
        if isinstance(owner, ModuleType):  # where pickle will look for it
            hook.__module__, hook.__qualname__ = owner.__name__, name
        self.replace(owner, name, hook)

    def undo(self) -> None:
        while self._undo:
            self._undo.pop()()
