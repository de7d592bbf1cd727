"""Gives a job that resumes from a checkpoint its framework's step numbers, with no adapter."""

from __future__ import annotations

import functools
import os
import weakref
from collections.abc import Callable
from types import ModuleType
from typing import Any

from .. import _core
from .patches import Patches

# Where a Hugging Face trainer has resumed, until its loader has skipped the batches before that.
_skipping_to: int | None = None


def trainer_resumes_at(step: int | None) -> None:
    global _skipping_to  # noqa: PLW0603
    _skipping_to = step


def _resume_at(step: int) -> None:
    if session := _core.active_session():
        session.resume_at(step)


def _numbers_are_the_frameworks() -> bool:
    """They are not where the user has said what a step is, or where to count from."""
    return (
        bool(os.environ.get("STEPSCOPE_LAUNCH"))
        and os.environ.get("STEPSCOPE_STEP_ON", "optimizer") == "optimizer"
        and os.environ.get("STEPSCOPE_FIRST_STEP", "0") == "0"
    )


def _after(patches: Patches, owner: object, name: str, action: Callable[[Any], None]) -> None:
    """A method that a version lacks is passed over."""
    if hasattr(owner, name):
        patches.after(owner, name, action)


def place_in_lightning(patches: Patches, module: ModuleType) -> None:
    restored: weakref.WeakSet[Any] = weakref.WeakSet()

    # Lightning still corrects the checkpoint's number while it finds its place in the epoch.
    def on_fetch(loop: Any) -> None:
        if loop in restored:
            restored.remove(loop)
            _resume_at(int(loop._batches_that_stepped))

    if _numbers_are_the_frameworks():
        _after(patches, module._TrainingEpochLoop, "on_load_checkpoint", restored.add)
        _after(patches, module._TrainingEpochLoop, "_on_before_fetch", on_fetch)


def place_in_transformers(patches: Patches, module: ModuleType) -> None:
    def on_state_loaded(trainer: Any) -> None:
        trainer_resumes_at(int(trainer.state.global_step))
        _resume_at(int(trainer.state.global_step))

    if _numbers_are_the_frameworks():
        _after(patches, module.Trainer, "_load_callback_state", on_state_loaded)


def place_in_accelerate(patches: Patches, module: ModuleType) -> None:
    """A stream cannot seek, so a resumed loader reads the used batches and drops them.

    Each of those reads starts the first step anew, up to the last before a batch is delivered.
    """
    reads: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()

    def on_read(kind: type[Any], loader: Any) -> None:
        if _skipping_to is None or not isinstance(loader, kind) or not loader.skip_batches:
            return
        _resume_at(_skipping_to)
        reads[loader] = reads.get(loader, 0) + 1
        if reads[loader] > loader.skip_batches:  # A loader reads one batch ahead.
            trainer_resumes_at(None)

    for kind, name in [
        (module.DataLoaderDispatcher, "_fetch_batches"),
        (module.DataLoaderShard, "_update_state_dict"),
    ]:
        _after(patches, kind, name, functools.partial(on_read, kind))
    patches.on_undo(lambda: trainer_resumes_at(None))
