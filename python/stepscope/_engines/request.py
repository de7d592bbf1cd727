"""What the user has asked of windows, checked."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from .. import _accelerator, _arguments, _core

LEVELS = ("level0", "level1", "level2")

_ACTIVITIES = ("cpu", "cuda", "xpu", "npu", "mtia", "hpu", "privateuse1")
_OPTIONS = {
    "native": ("max_events",),
    "torch": ("with_flops", "with_modules", "experimental_config"),
    "npu": ("level", "aic_metrics", "l2_cache"),
}


class Request:
    """``flags`` are the arguments that go to torch.profiler.profile as they are."""

    def __init__(
        self,
        engine: str,
        options: Mapping[str, Any] | None,
        activities: Iterable[Any] | None,
        flags: Mapping[str, Any],
    ) -> None:
        if engine != "auto" and engine not in _OPTIONS:
            raise ValueError(f'engine must be "auto", "native", "torch" or "npu", not {engine!r}')
        self.engine = engine
        self.options = _checked_options(options)
        self.max_events = _arguments.integer(
            "max_events", self.options.get("max_events", _core.DEFAULT_MAX_EVENTS)
        )
        if self.max_events < 1:
            raise ValueError(f"max_events must be at least 1, not {self.max_events}")
        for_torch = {name: self.options.get(name) for name in _OPTIONS["torch"]}
        self.flags = {
            name: value
            for name, value in {**for_torch, **flags}.items()
            if value is not None and value is not False
        }
        self.activities: set[str] | None = None
        self.configured_activities: list[Any] = []  # dicts, which only torch.profiler understands
        if activities is not None:
            self._read_activities(activities)
        beyond = self.needs_profiler() + sorted((self.activities or set()) - {"cpu"})
        if engine == "native" and beyond:
            raise ValueError(
                f'engine="native" records only the host\'s operators and their shapes, not '
                f'{", ".join(beyond)}. Leave that out, or use engine="auto".'
            )

    def needs_profiler(self) -> list[str]:
        """The arguments that the native engine cannot serve."""
        needs = [name for name in self.flags if name != "record_shapes"]
        return needs + ["activities with settings"] * bool(self.configured_activities)

    def _read_activities(self, activities: Iterable[Any]) -> None:
        if isinstance(activities, str) or not isinstance(activities, Iterable):
            raise TypeError(f"activities must be a list, not {type(activities).__name__}")
        self.activities = set()
        for item in activities:
            if isinstance(item, dict):
                self.configured_activities.append(item)
            for activity in item if isinstance(item, dict) else [item]:
                name = str(getattr(activity, "name", activity)).lower()
                if name not in _ACTIVITIES and not _accelerator.named(name):
                    raise ValueError(
                        'activities must hold ProfilerActivity members, or names such as "cpu" '
                        f'and "cuda", not {activity!r}'
                    )
                self.activities.add(name)
        if not self.activities:
            raise ValueError("activities must not be empty; leave it out for the default")


def _checked_options(options: Mapping[str, Any] | None) -> dict[str, Any]:
    if not isinstance(options, (Mapping, type(None))):
        raise TypeError(f"engine_options must be a dict, not {type(options).__name__}")
    checked = dict(options or {})
    known = [name for names in _OPTIONS.values() for name in names]
    for name in checked:
        if name not in known:
            raise ValueError(f"engine_options has no {name!r}; it takes {', '.join(known)}")
    if checked.get("level", LEVELS[0]) not in LEVELS:
        raise ValueError(f"level must be one of {', '.join(LEVELS)}, not {checked['level']!r}")
    return checked
