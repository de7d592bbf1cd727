"""Which steps are recorded at operator depth."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import Any

from . import _arguments, _core

_ACTIONS = ("NONE", "WARMUP", "RECORD", "RECORD_AND_SAVE")

ScheduleLike = Callable[[int], Any]


class Schedule:
    """What ``schedule`` and ``step_range`` return. torch.profiler takes it too."""

    def __init__(self, kind: str, arguments: dict[str, int]) -> None:
        self._kind = kind
        self._arguments = {name: _arguments.integer(name, arguments[name]) for name in arguments}
        make = _core.step_range if kind == "step_range" else _core.cycles
        self._native = make(*self._arguments.values())

    def __call__(self, step: int) -> Any:
        """The ``torch.profiler.ProfilerAction`` of a step."""
        actions = importlib.import_module("torch.profiler").ProfilerAction
        return actions[_ACTIONS[self._native.action(_arguments.step_number("step", step))]]

    def __reduce__(self) -> tuple[Any, ...]:
        return Schedule, (self._kind, self._arguments)

    def __repr__(self) -> str:
        return f"{self._kind}({', '.join(f'{k}={v}' for k, v in self._arguments.items())})"


def schedule(  # noqa: PLR0913
    *,
    wait: int,
    warmup: int,
    active: int,
    repeat: int = 0,
    skip_first: int = 0,
    skip_first_wait: int = 0,
) -> Schedule:
    """Cycles of ``wait``, ``warmup`` and ``active`` steps, as in ``torch.profiler.schedule``.

    It counts from the attempt's first step. ``repeat=0`` never ends. The first cycle begins after
    ``skip_first`` steps, and with ``skip_first_wait`` it has no wait.
    """
    cycle = {"wait": wait, "warmup": warmup, "active": active, "repeat": repeat}
    return Schedule(
        "schedule", {**cycle, "skip_first": skip_first, "skip_first_wait": skip_first_wait}
    )


def step_range(start: int, end: int) -> Schedule:
    """The steps numbered ``start`` to ``end - 1``, also after a resume."""
    return Schedule("step_range", {"start": start, "end": end})


ALWAYS = step_range(0, 2**62 - 1)


def picklable(given: Any) -> Any:
    """torch's schedules are closures, which pickle refuses; this gives ours of the same cycle."""
    origin = (getattr(given, "__module__", None), getattr(given, "__qualname__", ""))
    if origin != ("torch.profiler.profiler", "schedule.<locals>.schedule_fn"):
        return given
    values = (cell.cell_contents for cell in given.__closure__)
    return schedule(**dict(zip(given.__code__.co_freevars, values, strict=True)))


def to_native(given: ScheduleLike) -> _core.Schedule:
    if isinstance(given, Schedule):
        return given._native
    if not callable(given):
        raise TypeError(
            "schedule must come from stepscope.schedule(...) or step_range(start, end), or be a "
            f"callable as torch's are, not {type(given).__name__}"
        )

    def action(done: int) -> int:
        answer = given(done)
        name = getattr(answer, "name", None)
        if name not in _ACTIONS:
            raise TypeError(f"schedule must return a torch.profiler.ProfilerAction, not {answer!r}")
        return _ACTIONS.index(name)

    return _core.users_schedule(action)
