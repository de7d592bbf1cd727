"""Tells where one training of a process ends and the next begins: a sweep, folds, a notebook."""

from __future__ import annotations

import functools
import sys
import time
import weakref
from collections.abc import Callable
from types import ModuleType
from typing import Any

from .. import _core
from .patches import Patches

_FEWEST_STEPS = 5
# Federated learning makes a model for each client and round, and each attempt costs files.
_MOST_SHORT_TRAININGS = 64
_SHORT_SECONDS = 60


class Trainings:
    """``begin_next`` is called between two trainings, with the number of those that have ended."""

    def __init__(self, begin_next: Callable[[int], None]) -> None:
        self._begin_next = begin_next
        self._ended = 0
        self._began = time.monotonic()
        self._parameters: list[weakref.ref[Any]] = []  # the first of each optimizer
        self._earlier: list[tuple[weakref.ref[Any], int]] = []  # the last training's, with versions
        self._nested = False
        self._steps_after_cell = 0

    def place(self, patches: Patches, torch: ModuleType) -> None:
        patches.after(torch.optim.Optimizer, "__init__", self._on_optimizer)
        if shell := getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)():
            for event in (("pre_run_cell", self._before_cell), ("post_run_cell", self._after_cell)):
                shell.events.register(*event)
                patches.on_undo(functools.partial(shell.events.unregister, *event))

    def _on_optimizer(self, optimizer: Any) -> None:
        """A training ends when, between its steps, an optimizer is made for other parameters."""
        parameters = [each for group in optimizer.param_groups for each in group["params"]]
        # An attack or a latent search optimises plain tensors as part of a step.
        if not parameters or not isinstance(parameters[0], sys.modules["torch"].nn.Parameter):
            return
        self._parameters = [each for each in self._parameters if each() is not None]
        known = {id(each()) for each in self._parameters}
        if any(id(each) in known for each in parameters):
            return
        if _steps_ended() >= _FEWEST_STEPS and not self._is_nested() and self._end():
            alive = [(each, each()) for each in self._parameters]
            self._earlier = [(each, found._version) for each, found in alive if found is not None]
            self._parameters = []
        self._parameters.append(weakref.ref(parameters[0]))

    def _is_nested(self) -> bool:
        """Whether an earlier model is still being updated, as by meta-learning's outer loop."""
        for reference, version in self._earlier:
            if (parameter := reference()) is not None and parameter._version != version:
                self._nested = True
        return self._nested

    def _after_cell(self, _result: object) -> None:
        self._steps_after_cell = _steps_ended()

    def _before_cell(self, _info: object) -> None:
        """Unless a thread trains on in the background, the cell before has ended a training."""
        if _steps_ended() == self._steps_after_cell > 0:
            self._end()

    def _end(self) -> bool:
        session = _core.active_session()
        is_short = time.monotonic() - self._began < _SHORT_SECONDS
        if not (session and session.is_between_steps):
            return False
        if is_short and self._ended >= _MOST_SHORT_TRAININGS:
            return False
        self._ended += 1
        self._began = time.monotonic()
        self._begin_next(self._ended)
        return True


def _steps_ended() -> int:
    session = _core.active_session()
    return session.steps_ended if session else 0
