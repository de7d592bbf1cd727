"""Follows a Lightning trainer's loop with a ``Run``."""

from __future__ import annotations

import contextlib
import importlib
import importlib.util
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .._arguments import PathLike
from .._observers import Observer
from .._run import AdaptedRun
from . import _common

_PACKAGES = [
    importlib.import_module(name)
    for name in ("lightning.pytorch", "pytorch_lightning")
    if importlib.util.find_spec(name.partition(".")[0])
]
if not _PACKAGES:
    raise _common.missing("Lightning", "lightning")

# The two packages have distinct classes, and each trainer checks for its own.
Callback: Any = type("Callback", tuple(package.Callback for package in _PACKAGES), {})
Profiler: Any = type("Profiler", tuple(package.profilers.Profiler for package in _PACKAGES), {})


class Loop(Callback):
    """Stands first among a trainer's callbacks, for one call of fit, validate, test or predict.

    A step of ``fit`` is the batches up to an update, and has the number that Lightning's loggers
    give it. A step of the others is a batch.
    """

    def __init__(self) -> None:
        self.dir: PathLike | None = None
        self.dir_is_default = True
        self.always: list[Observer] = []
        self.in_fit: list[Observer] = []  # the user's
        self.names_modules = False
        self.device_type = "cpu"
        self.saved_windows: list[Path] = []
        self._run: AdaptedRun | None = None
        self._open = contextlib.ExitStack()

    @classmethod
    def of(cls, trainer: Any) -> Loop:
        # Always a new list: the trainer may be going through the old one.
        if not isinstance(next(iter(trainer.callbacks), None), cls):
            trainer.callbacks = [cls(), *trainer.callbacks]
        loop: Loop = trainer.callbacks[0]
        return loop

    def on_train_start(self, trainer: Any, *_: Any) -> None:
        self._begin(trainer, "train", logged_step(trainer), [*self.always, *self.in_fit])

    def on_train_batch_start(self, trainer: Any, *_: Any) -> None:
        # After a resume, Lightning settles the number only now.
        if self._run:
            self._run.set_step(logged_step(trainer))

    def on_train_batch_end(self, trainer: Any, pl_module: Any, outputs: Any, *_: Any) -> None:
        if self._run is None or trainer.fit_loop._should_accumulate():
            return
        if (
            self.in_fit
            and isinstance(outputs, Mapping)
            and (loss := outputs.get("loss")) is not None
        ):
            parts = trainer.accumulate_grad_batches  # by which Lightning has divided it
            self._run.log(_common.scalars("train/", {"loss": loss if parts == 1 else loss * parts}))
        self._run.step()

    def on_validation_start(self, trainer: Any, *_: Any) -> None:
        if trainer.state.fn != "fit":
            self._begin(trainer, trainer.state.fn.value, 0, self.always)

    def on_validation_batch_end(self, trainer: Any, *_: Any, **_keywords: Any) -> None:
        if self._run and trainer.state.fn != "fit":
            self._run.step()

    def on_validation_end(self, trainer: Any, *_: Any) -> None:
        if trainer.state.fn != "fit":
            self._end(trainer, None)
        elif self._run and self.in_fit:
            shown = trainer.fit_loop.epoch_loop.val_loop._results
            names = {key.partition(".")[2].removesuffix(".0") for key in shown}
            figures = {
                name: value for name, value in trainer.callback_metrics.items() if name in names
            }
            self._run.display(_common.scalars("", figures))

    on_test_start = on_predict_start = on_validation_start
    on_test_batch_end = on_predict_batch_end = on_validation_batch_end

    def on_train_end(self, trainer: Any, *_: Any) -> None:
        self._end(trainer, None)

    on_test_end = on_predict_end = on_train_end

    def on_exception(self, trainer: Any, pl_module: Any, exception: BaseException) -> None:
        self._end(trainer, exception)

    def teardown(self, trainer: Any, *_: Any, **_keywords: Any) -> None:
        self._end(trainer, None)

    def _begin(self, trainer: Any, stage: str, first_step: int, observers: list[Observer]) -> None:
        self.device_type = trainer.strategy.root_device.type
        if self.names_modules:
            package = type(trainer.fit_loop).__module__.partition(".loops")[0]
            profilers = importlib.import_module(f"{package}.profilers.pytorch")
            self._open.enter_context(profilers.RegisterRecordFunction(trainer.lightning_module))
        self._run = AdaptedRun(self.dir, observers, first_step, stage=stage)

    def _end(self, trainer: Any, error: BaseException | None) -> None:
        trainer.callbacks = [callback for callback in trainer.callbacks if callback is not self]
        run, self._run = self._run, None
        with self._open:
            if run is not None:
                run.__exit__(None, error, None)
                self.saved_windows = run.saved_windows()


def logged_step(trainer: Any) -> int:
    return int(trainer.fit_loop.epoch_loop._batches_that_stepped)
