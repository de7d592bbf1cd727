"""Reads torch.profiler's trace without stepscope's importer, so that it is a second opinion."""

from __future__ import annotations

import statistics
from collections import defaultdict
from typing import Any

_PREFIX = "doctor/"


def kernel_ns_by_phase(events: list[dict[str, Any]]) -> dict[str, float]:
    """For each of a job's phases, the median time of the kernels launched in it, on any thread."""
    by_launch: dict[int, float] = defaultdict(float)
    for event in events:
        if event.get("cat") in {"kernel", "gpu_memcpy", "gpu_memset"}:
            by_launch[event["args"]["correlation"]] += event["dur"] * 1e3
    launches = {
        event["args"]["correlation"]: event["ts"]
        for event in events
        if event.get("cat", "").endswith(("_runtime", "_driver"))
        and event.get("args", {}).get("correlation") in by_launch
    }
    totals = defaultdict(list)
    for span in events:
        if span.get("cat") == "user_annotation" and span["name"].startswith(_PREFIX):
            inside = (key for key, ts in launches.items() if 0 <= ts - span["ts"] <= span["dur"])
            totals[span["name"].removeprefix(_PREFIX)].append(sum(by_launch[key] for key in inside))
    return {phase: statistics.median(each) for phase, each in totals.items() if any(each)}
