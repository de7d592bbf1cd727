"""What only Python knows of a job: its rank by torch.distributed, versions, process groups."""

from __future__ import annotations

import contextlib
import os
import sys
from typing import Any

from ._hooks import device

ProcessInfo = tuple[int | None, int | None, dict[str, str]]
"""Rank, world size, and facts for the report."""


def describe() -> ProcessInfo:
    facts = {"python": sys.version.split()[0]}
    if script := getattr(sys.modules.get("__main__"), "__file__", None):
        facts["script"] = os.path.basename(script)
    rank = world_size = None
    # A fact that cannot be had is no reason to lose the recording.
    with contextlib.suppress(Exception):
        torch = sys.modules["torch"]
        facts["torch"] = str(torch.__version__)
        distributed = torch.distributed
        if distributed.is_available() and distributed.is_initialized():
            rank, world_size = distributed.get_rank(), distributed.get_world_size()
            facts["process_groups"] = " ".join(text for _, text in _groups(distributed))
    with contextlib.suppress(Exception):
        facts.update(device.facts())
    return rank, world_size, {**facts, **parallel_coordinates()}


def parallel_coordinates() -> dict[str, str]:
    """This rank's place along each of Megatron's axes, as ``rank/size``."""
    state = sys.modules.get("megatron.core.parallel_state")
    axes = {"tensor": "tensor_model", "pipeline": "pipeline_model", "data": "data"}
    with contextlib.suppress(Exception):
        if state and state.model_parallel_is_initialized():
            return {
                f"{name}_parallel": "/".join(
                    str(getattr(state, f"get_{axis}_parallel_{figure}")())
                    for figure in ("rank", "world_size")
                )
                for name, axis in axes.items()
            }
    return {}


def in_loader_worker() -> bool:
    data = sys.modules.get("torch.utils.data")
    return data is not None and data.get_worker_info() is not None


def count_collectives() -> dict[str, int]:
    """How many collectives this rank has entered in each of its groups. For any thread."""
    counts = {}
    with contextlib.suppress(Exception):
        distributed = sys.modules["torch.distributed"]
        for group, described in _groups(distributed):
            with contextlib.suppress(Exception):
                name = f"{group.group_name} ({described})"
                counts[name] = int(group._get_sequence_number_for_group())
    return counts


def _groups(distributed: Any) -> list[tuple[Any, str]]:
    """Each group that this rank is in, described as ``backend:first..last/size``."""
    groups = distributed.distributed_c10d._world.pg_group_ranks
    return [
        (group, f"{distributed.get_backend(group)}:{min(ranks)}..{max(ranks)}/{len(ranks)}")
        for group, ranks in list(groups.items())
        if isinstance(group, distributed.ProcessGroup)
    ]
