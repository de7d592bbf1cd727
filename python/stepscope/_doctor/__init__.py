"""``stepscope doctor --device``: tiny jobs with known times, on the accelerator at hand.

This process never imports torch. A worker runs the checks one after the other, and when it crashes
or hangs, a new one takes over the rest.
"""

from __future__ import annotations

import contextlib
import dataclasses
import json
import multiprocessing
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from .result import Result, failed, skipped

ACCELERATOR = "accelerator"
"""The check that every worker begins with."""

TIMEOUTS = {
    ACCELERATOR: 300.0,  # Importing torch from a cold network file system takes minutes.
    "eager": 60.0,
    "no_synchronisation": 60.0,
    "side_stream": 60.0,
    "starved": 60.0,
    "graph_replay": 60.0,
    "memory": 60.0,
    "cost": 60.0,
    "collectives": 120.0,
    "out_of_memory": 300.0,
    "compiled": 300.0,
    "compiled_graphs": 300.0,
    # These come last, because launches stay slower once CUPTI has been started.
    "window": 120.0,
    "profiler": 120.0,
}
"""The checks in their order, each with the seconds after which it counts as hung."""

_LABELS = {"passed": "ok", "failed": "FAIL", "skipped": "skip"}


def main(program: str, as_json: bool) -> int:
    """Prints a status, a tab and a text for each check: to stderr if JSON is wanted."""
    # The worker has a session of its own, so it ends only if this process unwinds.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    results = []
    for name, result in examine(program, TIMEOUTS):
        results.append({"name": name, **dataclasses.asdict(result)})
        line = _LABELS[result.status] + "\t" + " ".join(f"{name}: {result.message}".split())
        print(line, file=sys.stderr if as_json else sys.stdout, flush=True)
    statuses = [result["status"] for result in results]
    passed = "failed" not in statuses
    if as_json:
        print(json.dumps({"schema": 1, "passed": passed, "checks": results}, indent=2))
    else:
        print("", ", ".join(f"{statuses.count(each)} {each}" for each in _LABELS) + ".", sep="\t")
    return 0 if passed else 1


def examine(program: str, timeouts: Mapping[str, float]) -> Iterator[tuple[str, Result]]:
    """Runs these checks. ``program`` is the path of the ``stepscope`` command."""
    left = [name for name in timeouts if name != ACCELERATOR]
    first = True
    while left:
        with tempfile.TemporaryDirectory(prefix="stepscope-doctor-") as folder:
            worker = _Worker(program, Path(folder), left)
            with contextlib.closing(worker):
                start = worker.next_result(timeouts[ACCELERATOR])
                if first or start.status != "passed":
                    yield ACCELERATOR, start
                if start.status != "passed":
                    if not first:
                        yield from ((name, skipped("The accelerator is lost.")) for name in left)
                    return
                first = False
                while left and worker.is_sound:
                    name = left.pop(0)
                    yield name, worker.next_result(timeouts[name])


class _Worker:
    def __init__(self, program: str, folder: Path, names: list[str]) -> None:
        self.is_sound = True
        self._log = folder / "output.txt"
        self._results, sender = multiprocessing.Pipe(duplex=False)
        script = Path(__file__).parents[1] / "_startup" / "_stepscope_doctor.py"
        with sender, self._log.open("wb") as log:
            self._process = subprocess.Popen(
                [sys.executable, script, "worker", str(sender.fileno()), program, folder, *names],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=_environment(),
                pass_fds=[sender.fileno()],
                start_new_session=True,
            )

    def next_result(self, timeout: float) -> Result:
        self.is_sound = False
        if not self._results.poll(timeout):
            return self._lost(f"It hung: there was no result after {timeout:g} s.")
        try:
            answer: tuple[Result, bool] = self._results.recv()
        except EOFError:
            status = self._process.wait()
            how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
            return self._lost(f"Its process crashed ({how}).")
        result, self.is_sound = answer
        return result

    def _lost(self, message: str) -> Result:
        return failed(message, output=self._log.read_text(errors="replace")[-4000:])

    def close(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        # A process that is stuck in a driver does not die even so.
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(10)
        self._results.close()


def _environment() -> dict[str, str]:
    """That of a job of one rank with default settings, also inside a scheduler's allocation."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if name == "STEPSCOPE_CACHE" or not name.startswith("STEPSCOPE_")
    }
    # Starting a pool of compilers takes longer than compiling the one tiny model.
    return {"TORCHINDUCTOR_COMPILE_THREADS": "1", **kept, "RANK": "0", "WORLD_SIZE": "1"}
