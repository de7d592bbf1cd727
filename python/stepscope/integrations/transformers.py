"""Hugging Face: ``Trainer(callbacks=[StepscopeCallback()])``."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Any

from .. import _arguments, _observers
from .._arguments import PathLike
from .._hooks import resume
from .._observers import Observer
from .._run import AdaptedRun
from . import _common

try:
    from transformers import TrainerCallback
except ModuleNotFoundError as error:
    if error.name != "transformers":
        raise
    raise _common.missing("transformers", "transformers") from None

__all__ = ["StepscopeCallback"]


class StepscopeCallback(TrainerCallback):
    """Records ``Trainer.train``. A step is an update, numbered as ``global_step`` is during it.

    Args:
        dir: The run directory; by default ``stepscope`` in the trainer's ``output_dir``.
        observers: Get the trainer's logs as ``train/...``, and its evaluations as ``valid/...``.
    """

    def __init__(self, dir: PathLike | None = None, *, observers: Iterable[Observer] = ()) -> None:
        self._dir = _arguments.optional_path("dir", dir)
        self._observers = _observers.checked(observers)
        self._run: AdaptedRun | None = None
        self._awaits_log = False
        self._tokens = 0

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        folder = self._dir or _common.run_dir_under(args.output_dir)
        self._run = AdaptedRun(folder, self._observers, state.global_step)
        resume.trainer_resumes_at(state.global_step or None)
        self._awaits_log = False
        self._tokens = int(state.num_input_tokens_seen)

    def on_step_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._end_step_if_waiting(args, state)

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        # The trainer logs after this hook, and what it logs belongs to this step.
        self._awaits_log = True
        if not control.should_log:
            self._end_step_if_waiting(args, state)

    def on_log(self, args: Any, state: Any, control: Any, **keywords: Any) -> None:
        logs = dict(keywords.get("logs") or {})
        if self._run and self._awaits_log:
            rate = {name: logs.pop(name) for name in ["learning_rate"] if name in logs}
            self._run.log_and_plot({**_common.scalars("train/", logs), **_common.scalars("", rate)})
        self._end_step_if_waiting(args, state)

    def on_evaluate(self, args: Any, state: Any, control: Any, **keywords: Any) -> None:
        if self._run:
            metrics = keywords.get("metrics") or {}
            shown = {name[5:]: metrics[name] for name in metrics if name.startswith("eval_")}
            self._run.display(_common.scalars("valid/", shown))

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if self._run:
            self._run.checkpoint(os.path.join(args.output_dir, f"checkpoint-{state.global_step}"))

    def on_train_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._end_step_if_waiting(args, state)
        run, self._run = self._run, None
        if run:
            run.close()

    def _end_step_if_waiting(self, args: Any, state: Any) -> None:
        if not self._awaits_log or self._run is None:
            return
        self._awaits_log = False
        before, self._tokens = self._tokens, int(state.num_input_tokens_seen)
        # The trainer counts the tokens of all ranks, if it counts any.
        tokens = (self._tokens - before) / args.world_size
        self._run.step({"tokens": tokens} if tokens > 0 else None)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_run": None}
