"""What the engines that drive another profiler have in common."""

from __future__ import annotations

import abc
import contextlib
import os
import sys
from typing import Any, NamedTuple

from .._core import Error
from .rivals import Rivals


class Trace(NamedTuple):
    path: str
    to_delete: str | None
    """A temporary folder that holds it."""
    command: list[str]
    """That makes the file, if it is not there yet. The core runs it in the background."""
    true_names: dict[int, str]
    """Of the ranges that the file misspells, by their external id."""


class Engine(abc.ABC):
    """Records one window. The core calls prepare, start, the ranges and stop, then abandon.

    A call that Ctrl-C interrupts is made again, and torch must not be started or stopped twice.
    """

    name: str
    records_device: bool
    fills_tensorboard_dir = False
    profiler: Any = None

    def __init__(self) -> None:
        self._range: Any = None
        self._prepared = self._started = self._gave_way = False
        self._pid = os.getpid()
        self._rivals = Rivals(self._give_way)

    @abc.abstractmethod
    def _prepare(self) -> None: ...

    @abc.abstractmethod
    def _start(self) -> None: ...

    @abc.abstractmethod
    def _stop(self) -> None:
        """Once ``_prepare`` has returned, whether or not ``_start`` was called."""

    @abc.abstractmethod
    def _export(self) -> Trace: ...

    def _discard(self) -> None:  # noqa: B027
        """Deletes what ``_stop`` has left."""

    def prepare(self) -> None:
        self._gave_way = self._rivals.are_active()
        self._check()
        self._prepare()
        self._prepared = True
        self._rivals.watch()

    def start(self) -> None:
        self._check()
        if not self._started:
            self._started = True
            with self._rivals.ours():
                self._start()

    def begin_range(self, name: str) -> None:
        self._check()
        self._range = sys.modules["torch"].autograd.profiler.record_function(name)
        self._range.__enter__()

    def end_range(self) -> None:
        opened, self._range = self._range, None
        if opened is not None:
            opened.__exit__(None, None, None)

    def stop(self) -> Trace:
        self._check()
        if self._prepared:
            self._halt()
        return self._export()

    def abandon(self) -> None:
        if self._prepared and os.getpid() == self._pid:
            self._halt()
            self._discard()

    def _halt(self) -> None:
        self._prepared = False
        self._rivals.stop_watching()
        self.end_range()
        self._stop()

    def _give_way(self) -> None:
        self._gave_way = True
        with contextlib.suppress(Exception):
            self.abandon()

    def _check(self) -> None:
        if self._gave_way:
            raise Error(
                "another torch.profiler is active, and a process can have only one, so stepscope's "
                'gives way. Take the script\'s own out, or use engine="native" beside it'
            )
