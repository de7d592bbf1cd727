"""Runs a function when a module has been imported, without importing it."""

from __future__ import annotations

import sys

TYPE_CHECKING = False  # Importing typing would slow down every process's start.
if TYPE_CHECKING:
    from collections.abc import Callable
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any


class _Watcher:
    """A finder that finds nothing itself, but follows one module's loading."""

    def __init__(self) -> None:
        self.waiting: dict[str, list[Callable[[ModuleType], object]]] = {}
        self.loading: set[str] = set()
        self._asking: set[str] = set()

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        self._catch_up()
        # Another finder may do as we do, and ask us in turn.
        if not self.waiting.get(name) or name in self._asking:
            return None
        self._asking.add(name)
        try:
            finders = [finder for finder in sys.meta_path if hasattr(finder, "find_spec")]
            spec = next(filter(None, (f.find_spec(name, path, target) for f in finders)), None)
        finally:
            self._asking.discard(name)
        if spec is not None and hasattr(spec.loader, "exec_module"):
            spec.loader = _Loader(self, spec)  # type: ignore[assignment]
        return spec

    def _catch_up(self) -> None:
        """A module that was loading when the wait for it began is noticed at a later import."""
        for name in [name for name in self.loading if not _is_loading(name)]:
            self.loading.discard(name)
            if name in sys.modules:
                self.loaded(name, sys.modules[name])

    def loaded(self, name: str, module: ModuleType) -> None:
        callbacks = self.waiting.get(name, [])
        while callbacks:
            callbacks.pop(0)(module)
        self.leave_if_idle()

    def leave_if_idle(self) -> None:
        # A new list, because an import in progress may be walking the old one.
        if not any(self.waiting.values()):
            sys.meta_path = [finder for finder in sys.meta_path if finder is not self]


class _Loader:
    """Stands in for a module's loader until the module runs."""

    def __init__(self, watcher: _Watcher, spec: ModuleSpec) -> None:
        self._watcher = watcher
        self._spec = spec
        self._loader: Any = spec.loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self._spec.loader = self._loader
        self._loader.exec_module(module)
        self._watcher.loaded(self._spec.name, module)


_watcher = _Watcher()


def _is_loading(name: str) -> bool:
    """As is ``safetensors.torch`` when it imports torch, at whose very end stepscope is loaded."""
    spec = getattr(sys.modules.get(name), "__spec__", None)
    return name != "torch" and getattr(spec, "_initializing", False)


def after_import(name: str, callback: Callable[[ModuleType], object]) -> Callable[[], None]:
    """Call ``callback(module)`` now or once it is imported. Returns a function that cancels."""
    callbacks = _watcher.waiting.setdefault(name, [])
    module = sys.modules.get(name)
    if module is not None and not _is_loading(name):
        callback(module)
    else:
        if module is not None:
            _watcher.loading.add(name)
        callbacks.append(callback)
        if _watcher not in sys.meta_path:
            sys.meta_path.insert(0, _watcher)

    def cancel() -> None:
        if callback in callbacks:
            callbacks.remove(callback)
        _watcher.leave_if_idle()

    return cancel
