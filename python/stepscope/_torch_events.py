"""The core's sums and calls as torch's own classes, so that all code written for those works."""

from __future__ import annotations

import functools
import importlib
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from . import _core

_USER_RANGE, _ASYNC, _ON_DEVICE, _BACKWARD = 1, 2, 4, 8
_STEP_MARK = "ProfilerStep#"
_DISPATCH_MODE = "PythonDispatchMode"


def averages(
    rows: list[_core.Average], by_shapes: bool, profile_memory: bool, device: str | None
) -> Any:
    util = _util()
    device_types = importlib.import_module("torch.autograd").DeviceType
    listed = util.EventList(use_device=device, profile_memory=profile_memory)
    some_parent = util.FunctionEventAvg()  # A table asks only whether there is one.
    for row in rows:
        average = util.FunctionEventAvg()
        vars(average).update(
            key=row.name,
            count=row.calls,
            node_id=-1,
            use_device=device,
            is_async=bool(row.flags & _ASYNC),
            is_user_annotation=bool(row.flags & _USER_RANGE),
            device_type=device_types.CUDA if row.flags & _ON_DEVICE else device_types.CPU,
            input_shapes=_shapes(row.shapes) if row.shapes else [] if by_shapes else "",
            overload_name="",
            stack=[],
            cpu_children=[],
            cpu_parent=None if row.top_level else some_parent,
            cpu_time_total=row.host_ns / 1000,
            self_cpu_time_total=row.self_host_ns / 1000,
            device_time_total=row.device_ns / 1000,
            self_device_time_total=row.self_device_ns / 1000,
            cpu_memory_usage=row.host_bytes,
            self_cpu_memory_usage=row.self_host_bytes,
            device_memory_usage=row.device_bytes,
            self_device_memory_usage=row.self_device_bytes,
        )
        listed.append(average)
    return listed


def check_table_options(options: Mapping[str, Any]) -> None:
    """Raises now what ``table(**options)`` would raise after training."""
    try:
        row = _util().FunctionEventAvg()
        row.count = 1
        if sort_by := options.get("sort_by"):
            getattr(row, re.sub("cuda|xpu", "device", sort_by))
        _util().EventList().table(**options)
    except (AttributeError, TypeError) as error:
        raise ValueError(
            f"sort_by_key or table_kwargs is not for torch's tables: {error}"
        ) from None


def calls(rows: list[tuple[str, int, int, int, str, int, int]]) -> Any:
    """Times count from the first call."""
    util = _util()
    rows.sort(key=lambda row: (row[1], -row[2]))
    shapes_of = functools.cache(_shapes)
    listed = util.EventList()
    for number, (name, start, end, thread, shapes, sequence, flags) in enumerate(rows, 1):
        event = util.FunctionEvent(
            id=number,
            name="ProfilerStep*" if name.startswith(_STEP_MARK) else name,
            trace_name=name,
            thread=thread,
            fwd_thread=thread,
            start_us=(start - rows[0][1]) / 1000,
            end_us=(end - rows[0][1]) / 1000,
            input_shapes=shapes_of(shapes or "[]"),
            stack=[],
            scope=7 if flags & _USER_RANGE else int(bool(flags & _BACKWARD)),
            is_async=bool(flags & _ASYNC),
            sequence_nr=sequence,
            flops=0,
        )
        event.is_user_annotation = bool(flags & _USER_RANGE)
        listed.append(event)
    listed._build_tree()
    return listed


def joined(lists: list[Any], flags: Mapping[str, Any], device: str | None) -> Any:
    listed = _util().EventList(
        (event for events in lists for event in events),
        use_device=device,
        profile_memory="profile_memory" in flags,
        with_flops="with_flops" in flags,
    )
    listed._tree_built = True
    return listed


def counted_once(events: Any) -> Iterator[Any]:
    """For the sums that torch makes: a dispatch mode's redispatch keeps only what it took itself.

    The rule is that of src/import/chrome/dispatch_mode.hpp, which cannot see torch's own events.
    """
    firsts: dict[int, Any] = {}  # of each redispatch, the call that was intercepted first
    redispatched = set()
    for event in events:
        mode = _caller(event)
        if mode is None or mode.name != _DISPATCH_MODE or id(mode) in redispatched:
            yield event
            continue
        above = (_caller(mode), _caller(_caller(mode)))
        outer = next((call for call in above if call and call.name == event.name), None)
        if outer is None:
            yield event
            continue
        redispatched.add(id(mode))
        first = firsts[id(event)] = firsts.get(id(outer), outer)
        rest = _util().FunctionEventAvg().add(event)
        vars(rest).update(
            dict.fromkeys(("count", "flops", "cpu_time_total", "device_time_total"), 0),
            cpu_memory_usage=0,
            device_memory_usage=0,
            is_python_function=False,
            input_shapes=first.input_shapes,
            overload_name=getattr(first, "overload_name", ""),
            stack=first.stack,
        )
        yield rest


def _caller(event: Any) -> Any:
    """The operator or range around an event, past any Python function."""
    parent = event and event.cpu_parent
    return _caller(parent) if getattr(parent, "is_python_function", False) else parent


def _shapes(text: str) -> list[list[int]]:
    """torch's events, unlike its traces, give a list of tensors no shape."""
    return [[] if dims and isinstance(dims[0], list) else dims for dims in json.loads(text)]


def _util() -> Any:
    return importlib.import_module("torch.autograd.profiler_util")
