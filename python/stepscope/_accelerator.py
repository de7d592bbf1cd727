"""torch's accelerator backends behind one interface. Nothing here starts a device or waits for one.

A backend's own module, such as ``torch.cuda``, is asked first, since torch 2.4 has nothing else.
What that module lacks comes from ``torch.accelerator``.
"""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Callable, Mapping
from typing import Any


class Backend:
    """``kind`` is the type of its devices, such as "cuda", which ROCm uses too."""

    def __init__(self, kind: str, module: Any) -> None:
        self.kind = kind
        self.module = module

    def generic(self, name: str) -> Any:
        """One of the native functions behind ``torch.accelerator``, if it serves this backend."""
        core = sys.modules["torch"]._C
        # Up to torch 2.6, asking which that is starts CUDA's driver, and a later fork then fails.
        serves = self.kind == core._get_privateuse1_backend_name() or (
            getattr(self.module, "is_initialized", bool)()
            and core._get_accelerator().type == self.kind
        )
        return getattr(core, f"_accelerator_{name}", None) if serves else None

    def is_started(self) -> bool:
        ask = getattr(self.module, "is_initialized", None) or self.generic("isAllocatorInitialized")
        with contextlib.suppress(RuntimeError):  # Its allocator is not one that torch can ask.
            return bool(ask and ask())
        return False

    def device_count(self) -> int:
        # Not is_available(): that starts CUDA's driver.
        with contextlib.suppress(RuntimeError):  # torch was built without it.
            return int(getattr(self.module, "device_count", lambda: 1)())
        return 0

    def properties(self, index: int) -> Any:
        return getattr(self.module, "get_device_properties", lambda _: None)(index)

    def memory_stats(self, index: int) -> Stats:
        # memory_stats() comes last, as it flattens and sorts a hundred figures.
        for read in (
            getattr(self.module, "memory_stats_as_nested_dict", None),
            getattr(self.module, "memory_stats", None),
            self.generic("getDeviceStats"),
        ):
            with contextlib.suppress(RuntimeError):
                if read and (figures := read(index)):
                    return Stats(figures)
        return Stats({})

    def free_and_total(self, index: int) -> tuple[int, int] | None:
        """As the driver counts them. Only for a device that has a context already."""
        with contextlib.suppress(Exception):
            read = getattr(self.module, "mem_get_info", None) or self.generic("getMemoryInfo")
            free, total = read(index)
            return int(free), int(total)
        return None

    def native_capture_check(self) -> Callable[[], bool] | None:
        """The function that ``is_current_stream_capturing`` wraps, by the name that all give it."""
        package = sys.modules.get(getattr(self.module, "__name__", "").partition(".")[0])
        return getattr(getattr(package, "_C", None), f"_{self.kind}_isCurrentStreamCapturing", None)

    def is_capturing(self) -> bool:
        with contextlib.suppress(Exception):
            if hasattr(self.module, "is_current_stream_capturing"):
                return bool(self.module.is_current_stream_capturing())
            return bool(sys.modules["torch"].accelerator.current_stream().is_capturing())
        return False

    def new_event(self, index: int | None) -> tuple[Any, Any]:
        """An event without timing, and the stream that is current on that device."""
        torch = sys.modules["torch"]
        if not hasattr(self.module, "Event"):
            return torch.Event(self.kind), torch.accelerator.current_stream(index)
        return self.module.Event(), self.module.current_stream(index)


class Stats:
    """An allocator's figures, by torch's dotted names."""

    def __init__(self, figures: Mapping[str, Any]) -> None:
        self._figures = figures

    def of(self, name: str) -> int | None:
        found: Any = self._figures
        for part in [name] if name in found else name.split("."):
            if (found := found.get(part)) is None:
                return None
        return int(found)


def backends() -> list[Backend]:
    """Those that torch knows of, the likeliest first."""
    torch = sys.modules.get("torch")
    return _backends(len(vars(torch)), id(next(reversed(vars(torch).values())))) if torch else []


@functools.lru_cache(maxsize=1)
def _backends(_names_in_torch: int, _newest: int) -> list[Backend]:
    """A backend that registers itself adds a name to torch, and so is found."""
    torch = sys.modules["torch"]
    private = torch._C._get_privateuse1_backend_name()
    found = [
        Backend(name, module)
        for name, module in list(vars(torch).items())
        if name not in {"cpu", "accelerator"} and (name == private or _is_device_module(module))
    ]
    # torch_npu's transfer_to_npu makes torch.cuda a copy of its own module, which must come first.
    return sorted(found, key=lambda backend: (not _is_added(backend), backend.kind != "cuda"))


def _is_device_module(module: object) -> bool:
    return "device_count" in getattr(module, "__dict__", {})


def _is_added(backend: Backend) -> bool:
    return getattr(backend.module, "__name__", "") != f"torch.{backend.kind}"


def started() -> Backend | None:
    """The backend that the job has initialised."""
    return next((backend for backend in backends() if backend.is_started()), None)


def named(kind: str) -> Backend | None:
    """The backend that serves this type of device, which for a copy is the original."""
    asked = next((backend for backend in backends() if backend.kind == kind), None)
    count = getattr(asked.module, "device_count", None) if asked else None
    twins = (each for each in backends() if getattr(each.module, "device_count", None) is count)
    return next(twins) if count else asked
