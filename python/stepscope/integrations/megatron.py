"""Megatron-LM and MindSpeed: wrappers for ``train`` and ``train_step``, with MindSpeed's flags."""

from __future__ import annotations

import contextlib
import functools
import importlib
import inspect
import re
import sys
from collections.abc import Callable, Iterable
from typing import Any, ParamSpec, TypeVar

from .. import _active, _arguments, _core, _observers, _process_info, _run
from .._arguments import PathLike
from .._engines.request import LEVELS
from .._observers import Observer, ProfilerObserver
from .._schedule import step_range

__all__ = ["train_step_wrapper", "train_wrapper"]

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

_DEFAULTS = {
    "profile": False,
    "profile_step_start": 10,
    "profile_step_end": 12,
    "profile_ranks": [-1],
    "profile_level": "level0",
    "profile_with_cpu": False,
    "profile_with_stack": False,
    "profile_with_memory": False,
    "profile_record_shapes": False,
    "profile_save_path": "./profile_dir",
    "use_pytorch_profiler": True,  # A framework without this flag has no nsys mode.
    "pytorch_profiler_collect_shapes": False,
    "pytorch_profiler_collect_callstack": False,
    "pytorch_profiler_collect_memory": False,
    "pytorch_profiler_collect_chakra": False,
}


def train_wrapper(
    train: Callable[_Arguments, _Result],
    get_args: Callable[[], Any] | None = None,
    *,
    dir: PathLike | None = None,
    observers: Iterable[Observer] = (),
) -> Callable[_Arguments, _Result]:
    """Records a run on all ranks if ``--profile`` is set, with a window on those that are named.

    Where the flags ask for nsys or for a Chakra trace, Megatron's own profiler stays on, and there
    is no window. Steps have Megatron's ``iteration`` as it is during them, so they count from 0 and
    go on after a resume. With ``dir`` or ``observers``, a run is recorded without ``--profile``.
    """
    folder = _arguments.optional_path("dir", dir)
    given = _observers.checked(observers)
    find_args = get_args or _frameworks_get_args

    @functools.wraps(train)
    def wrapper(*arguments: _Arguments.args, **keywords: _Arguments.kwargs) -> _Result:
        args = find_args()
        first_step = getattr(args, "iteration", None) or 0
        profiles = _flag(args, "profile")
        if not (profiles or given or folder):
            _run.set_step(first_step)  # for `stepscope run`
            return train(*arguments, **keywords)
        windows = []
        reason = _why_megatron_profiles(args) if profiles else None
        if profiles and reason is None:
            windows = _windows(args, train)
            args.profile = False  # Megatron's own profiler would be a second one.
        with _run.AdaptedRun(
            folder, [*windows, *given], first_step, facts=_coordinates(args)
        ) as run:
            if reason and run.dir and run.rank == 0:
                _core.tell(f"recording steps and no window, since {reason}")
            return train(*arguments, **keywords)

    return wrapper


def train_step_wrapper(
    train_step: Callable[_Arguments, _Result], get_args: Callable[[], Any] | None = None
) -> Callable[_Arguments, _Result]:
    """Ends a step of whatever run is recording, each time that ``train_step`` returns."""
    find_args = get_args or _frameworks_get_args

    @functools.wraps(train_step)
    def wrapper(*arguments: _Arguments.args, **keywords: _Arguments.kwargs) -> _Result:
        # Megatron can skip iterations without calling train_step.
        if (
            _active.session
            and (iteration := getattr(find_args(), "curr_iteration", None)) is not None
        ):
            _run.set_step(iteration)
        result = train_step(*arguments, **keywords)
        _run.step()
        return result

    return wrapper


def _frameworks_get_args() -> Any:
    for module, name in [
        ("mindspeed.args_utils", "get_full_args"),
        ("megatron_adaptor.utils.args_utils", "get_full_args"),
    ]:
        if find := getattr(sys.modules.get(module), name, None):
            return find()
    try:
        return importlib.import_module("megatron.training").get_args()
    except ModuleNotFoundError as error:
        raise ImportError(
            f"stepscope.integrations.megatron needs megatron.training ({error}). Install "
            "Megatron-LM from its repository, since megatron-core lacks it, or pass get_args."
        ) from None


def _flag(args: Any, name: str) -> Any:
    value = getattr(args, name, None)
    return _DEFAULTS[name] if value is None else value


def _is_mindspeed(args: Any) -> bool:
    return "mindspeed" in sys.modules or hasattr(args, "profile_level")


def _why_megatron_profiles(args: Any) -> str | None:
    """What the flags ask for that a window cannot give, if anything."""
    if _is_mindspeed(args):
        return None
    if not _flag(args, "use_pytorch_profiler"):
        return "--profile alone is Megatron's switch for nsys. Add --use-pytorch-profiler for one."
    if _flag(args, "pytorch_profiler_collect_chakra"):
        return "--pytorch-profiler-collect-chakra needs Megatron's own profiler."
    return None


def _windows(args: Any, train: Callable[..., Any]) -> list[Observer]:
    start, end, level = (
        _flag(args, f"profile_{name}") for name in ("step_start", "step_end", "level")
    )
    if level not in LEVELS:
        raise ValueError(f"profile_level must be one of {', '.join(LEVELS)}, not {level!r}")
    if not 0 <= start < end:
        raise ValueError(
            f"profile_step_end ({end}) must be after profile_step_start ({start}), which must be 0 "
            "or more: the iterations from start to end-1 are recorded"
        )
    ranks = list(_flag(args, "profile_ranks"))
    if not ranks and not _empty_means_all(args, train):
        return []

    def either(mindspeeds: str, megatrons: str) -> bool:
        return bool(_flag(args, mindspeeds) or _flag(args, megatrons))

    ascend = "torch_npu" in sys.modules
    observer = ProfilerObserver(
        step_range(start, end),
        tensorboard_dir=_flag(args, "profile_save_path"),
        ranks="all" if not ranks or -1 in ranks else ranks,
        engine="npu" if ascend else "auto",
        engine_options={"level": level},
        activities=["npu"] if ascend and not _flag(args, "profile_with_cpu") else None,
        record_shapes=either("profile_record_shapes", "pytorch_profiler_collect_shapes"),
        profile_memory=either("profile_with_memory", "pytorch_profiler_collect_memory"),
        with_stack=either("profile_with_stack", "pytorch_profiler_collect_callstack"),
    )
    return [observer]


def _empty_means_all(args: Any, train: Callable[..., Any]) -> bool:
    """It means no rank to MindSpeed and to older Megatron, and every rank to today's."""
    if _is_mindspeed(args):
        return False
    source = ""
    with contextlib.suppress(OSError, TypeError):
        source = inspect.getsource(train)
    checks_for_empty = re.search(r"len\(args\.profile_ranks\) == 0|not args\.profile_ranks", source)
    return bool(checks_for_empty) or "args.profile_ranks" not in source


def _coordinates(args: Any) -> dict[str, str]:
    """From the sizes, in Megatron's default order, where its parallel state does not say."""
    distributed = sys.modules.get("torch.distributed")
    if _process_info.parallel_coordinates() or not (distributed and distributed.is_initialized()):
        return {}
    tensor, context, pipeline = (
        getattr(args, f"{name}_parallel_size", None) or 1
        for name in ("tensor_model", "context", "pipeline_model")
    )
    rank, stage = distributed.get_rank(), max(distributed.get_world_size() // pipeline, 1)
    return {
        "tensor_parallel": f"{rank % tensor}/{tensor}",
        "data_parallel": f"{rank % stage // (tensor * context)}/{stage // (tensor * context)}",
        "pipeline_parallel": f"{rank // stage}/{pipeline}",
    }
