"""DeePMD-kit: observers from ``input.json``, and the hooks of its ``pt_expt`` trainer.

Both go by the shape of DeePMD-kit's data, so this module does not import it.
"""

from __future__ import annotations

import sys
from collections.abc import Iterable, Mapping, Sized
from typing import Any

from .. import _arguments, _observers
from .._arguments import PathLike
from .._observers import Observer, ProfilerObserver, TensorBoardObserver
from .._run import AdaptedRun
from .._schedule import schedule
from . import _common

__all__ = ["StepscopeObserver", "observers_from_config"]


def observers_from_config(training: Mapping[str, Any]) -> list[Observer]:
    """The observers that the ``training`` section of ``input.json`` asks for, if any."""
    if not isinstance(training, Mapping) or "training" in training:
        raise TypeError('training must be the "training" section of input.json, as a dict')
    observers: list[Observer] = []
    log_dir = training.get("tensorboard_log_dir", "log")
    every = _arguments.integer("tensorboard_freq", training.get("tensorboard_freq", 1))
    if training.get("tensorboard") and every > 0:
        observers.append(TensorBoardObserver(log_dir, every=every))
    to_folder, to_file = training.get("enable_profiler"), training.get("profiling")
    if to_folder or to_file:
        profiler = ProfilerObserver(
            schedule(wait=1, warmup=15, active=3, repeat=1),
            tensorboard_dir=log_dir if to_folder else None,
            trace_file=training.get("profiling_file", "timeline.json") if to_file else None,
            record_shapes=True,
            with_stack=True,
        )
        observers.append(profiler)
    return observers


class StepscopeObserver:
    """A ``TrainingObserver`` of DeePMD-kit that records a run and tells stepscope's observers.

    Steps have DeePMD-kit's ``step``, which is its displayed batch number less one.

    Args:
        observers: As from ``observers_from_config``.
        dir: The run directory, with the default of ``Run``.
        save_ckpt: As in ``input.json``. The hook for checkpoints is not told their path.
    """

    def __init__(
        self,
        observers: Iterable[Observer] = (),
        dir: PathLike | None = None,
        *,
        save_ckpt: str = "model.ckpt",
    ) -> None:
        self._observers = _observers.checked(observers)
        self._dir = _arguments.optional_path("dir", dir)
        self._save_ckpt = save_ckpt
        self._run: AdaptedRun | None = None
        self._multitask = False
        self._outer_error: BaseException | None = None

    def on_train_begin(self, tasks: Sized, *, rank_context: Any) -> None:
        self._multitask = len(tasks) > 1
        self._outer_error = sys.exc_info()[1]
        place = (
            (rank_context.rank, rank_context.world_size) if rank_context.world_size > 1 else None
        )
        self._run = AdaptedRun(self._dir, self._observers, 0, place=place)

    def wants_step(self, display_step: int) -> bool:
        """Every step is recorded; each observer has its own frequency."""
        return True

    def on_step_end(self, observation: Any) -> None:
        if self._run is None:
            return
        self._run.set_step(observation.step)
        self._run.log({"learning_rate": observation.learning_rate})
        if self._observers:
            task = f"{observation.task_key}/" if self._multitask else ""
            self._run.log(_common.scalars(f"train/{task}", _losses(observation.step_result)))
        self._run.step()

    def on_display(self, observation: Any) -> None:
        if self._run is None:
            return
        timing = observation.timing
        times = {
            "interval_wall_time": timing.wall_time,
            "interval_steps": timing.steps,
            "eta": timing.eta,
        }
        figures = {
            "train": observation.train_results,
            "valid": observation.valid_results,
            "timing": times,
        }
        self._run.display(
            _common.scalars("", {**figures, "learning_rate": observation.learning_rate})
        )

    def on_checkpoint(self, observation: Any) -> None:
        if self._run:
            self._run.checkpoint(f"{self._save_ckpt}-{observation.display_step}.pt")

    def on_train_end(self, tasks: Sized, *, rank_context: Any) -> None:
        # It is called in a `finally`, and is not told of an exception.
        error = sys.exc_info()[1]
        run, self._run = self._run, None
        if run:
            run.__exit__(None, None if error is self._outer_error else error, None)


def _losses(result: Any) -> Mapping[str, Any]:
    if getattr(result, "train_results", None):
        return dict(result.train_results)
    payload = getattr(result, "payload", None)
    if not isinstance(payload, Mapping):
        return {}
    terms = payload.get("more_loss") or {}
    # DeePMD-kit's own curves leave the squared errors out, too.
    return {
        "loss": payload.get("loss"),
        **{name: terms[name] for name in terms if "l2_" not in name},
    }
