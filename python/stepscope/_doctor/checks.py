"""The checks. Each is a function with the name that the user sees."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import math
import platform
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from .. import ProfilerObserver, Run, __version__, load, step_range
from . import jobs, out_of_memory_job
from .accelerator import Accelerator, torch
from .kernels import kernel_ns_by_phase
from .result import Result, describe, failed, judged, milliseconds, passed, skipped

_TOLERANCE = 0.05
_KERNEL_TOLERANCE = 0.10  # A phase also holds the gaps between its kernels.
_SHARE_OF_STEP = 0.01  # what a short phase may be off by
_TYPICAL_STEP_NS = 50_000_000
_MOST_COST = 0.01


class UnsupportedError(Exception):
    """A job fails without stepscope too."""


@contextlib.contextmanager
def _without_stepscope() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise UnsupportedError(describe(error)) from error


@dataclasses.dataclass
class Bench:
    accelerator: Accelerator
    program: str
    folder: Path
    inductor_error: str | None = None

    def new_folder(self) -> str:
        return tempfile.mkdtemp(dir=self.folder)

    @contextlib.contextmanager
    def recording(self, *observers: Any) -> Iterator[dict[str, Any]]:
        """Records as ``stepscope run`` does. Afterwards the dict holds the rank and "findings"."""
        folder = self.new_folder()
        rank: dict[str, Any] = {}
        with Run(folder, step_on="optimizer", observers=observers, strict=True):
            yield rank
        report = load(folder).to_dict(per_step=True, top=0)
        rank.update(report["ranks"][0], findings=[each["kind"] for each in report["findings"]])


@dataclasses.dataclass
class _Trial:
    """A job that was trained without stepscope and then with it."""

    rank: dict[str, Any]
    true_ns: dict[str, float]
    seen_ns: dict[str, float]
    faults: list[str]

    def result(self, introduction: str = "") -> Result:
        times = _side_by_side(self.seen_ns, self.true_ns)
        success = f"{introduction}{times}. The losses are identical."
        return judged(self.faults, success, recorded_ns=self.seen_ns, true_ns=self.true_ns)


def _side_by_side(seen_ns: dict[str, float], true_ns: dict[str, float]) -> str:
    return ", ".join(
        f"{name} {milliseconds(seen_ns.get(name, 0))} (true {true / 1e6:.2f})"
        for name, true in true_ns.items()
    )


def _bare_losses(bench: Bench, make: Callable[[Accelerator], jobs.Eager]) -> list[float]:
    with _without_stepscope():
        job = make(bench.accelerator)
        job.train()
        return job.losses()


def _device_medians(rank: dict[str, Any]) -> dict[str, float]:
    timed = [step["device_phases"] or {} for step in rank["steps"][jobs.WARMUP_STEPS :]]
    names = {name for phases in timed for name in phases}
    medians = {name: statistics.median(phases.get(name, 0) for phases in timed) for name in names}
    return {
        "step": _median_step(rank["steps"][jobs.WARMUP_STEPS :]),
        **dict(sorted(medians.items())),
    }


def _median_step(steps: list[dict[str, Any]]) -> float:
    totals: list[float] = [sum((step["device_phases"] or {}).values()) for step in steps]
    return statistics.median(totals or [0])


def _differences(seen_ns: dict[str, float], true_ns: dict[str, float], share: float) -> list[str]:
    return [
        f"{name} is {milliseconds(seen_ns.get(name, 0))}, and should be {milliseconds(true)}."
        for name, true in true_ns.items()
        if abs(seen_ns.get(name, 0) - true) > max(share * true, _SHARE_OF_STEP * seen_ns["step"])
    ]


def _try(bench: Bench, make: Callable[[Accelerator], jobs.Eager]) -> _Trial:
    bare = _bare_losses(bench, make)
    job = make(bench.accelerator)
    with bench.recording() as rank:
        job.train()
    true_ns, seen_ns = job.true_ns(), _device_medians(rank)
    faults = []
    if rank["step_count"] != jobs.STEPS:
        faults.append(f"{rank['step_count']} steps were recorded of {jobs.STEPS}.")
    if untimed := sum(not step["device_phases"] for step in rank["steps"][jobs.WARMUP_STEPS :]):
        faults.append(f"{untimed} steps after warm-up have no device times.")
    if rank["step_time"].get("clock") != "device":
        faults.append("Step time is not on the device's clock.")
    faults += _differences(seen_ns, true_ns, _TOLERANCE)
    # The report's steady steps begin earlier than those that the job times.
    steady = rank["steady"]
    reported, own = (
        steady["step_time"]["median_ns"],
        _median_step(rank["steps"][-steady["step_count"] :]),
    )
    if not math.isclose(reported or 0, own, rel_tol=_TOLERANCE):
        faults.append(f"The report's median step is {reported} ns, and that of its steps {own}.")
    if (losses := job.losses()) != bare:
        if _bare_losses(bench, make) != bare:
            raise UnsupportedError("its losses differ from one run to the next")
        step = next(index for index, loss in enumerate(losses) if loss != bare[index])
        faults.append(f"The loss of step {step} is {losses[step]!r}, and bare {bare[step]!r}.")
    return _Trial(rank, true_ns, seen_ns, faults)


def no_accelerator() -> Result:
    return failed(
        f"torch {torch.__version__} in {sys.executable} sees no accelerator. Run this on a node "
        "that has one, inside your allocation, with a build of torch for it.",
        torch=str(torch.__version__),
    )


def accelerator(bench: Bench) -> Result:
    found = bench.accelerator
    name = found.api.get_device_name() if hasattr(found.api, "get_device_name") else found.kind
    return passed(
        f"{name} ({found.device}, of {found.api.device_count()}), stepscope {__version__}, torch "
        f"{torch.__version__}, Python {platform.python_version()}. A product of matrices of size "
        f"{found.size} takes {milliseconds(found.product_ns)}.",
        name=name,
        device=str(found.device),
        device_count=found.api.device_count(),
        stepscope=__version__,
        torch=str(torch.__version__),
        python=platform.python_version(),
        system=platform.platform(),
        matrix_size=found.size,
        product_ns=round(found.product_ns),
    )


def eager(bench: Bench) -> Result:
    trial = _try(bench, jobs.Eager)
    if "input_bound" in trial.rank["findings"]:
        trial.faults.append(
            "The report says input_bound, though the device's queue hides the wait."
        )
    return trial.result()


def side_stream(bench: Bench) -> Result:
    if not hasattr(bench.accelerator.api, "Stream"):
        return skipped("This backend has no streams.")
    return _try(bench, jobs.SideStream).result()


def starved(bench: Bench) -> Result:
    trial = _try(bench, jobs.Starved)
    if "input_bound" not in trial.rank["findings"]:
        trial.faults.append("The report does not say input_bound.")
    return trial.result("The report says input_bound; ")


def graph_replay(bench: Bench) -> Result:
    if bench.accelerator.graph_class() is None:
        return skipped("This backend has no graphs.")
    return _try(bench, jobs.Replayed).result()


def compiled(bench: Bench) -> Result:
    try:
        return _try(bench, jobs.Compiled).result("With Inductor, ")
    except UnsupportedError as error:
        bench.inductor_error = str(error)
    trial = _try(bench, lambda accelerator: jobs.Compiled(accelerator, backend="aot_eager"))
    return trial.result(f"Inductor does not work here ({bench.inductor_error}). With aot_eager, ")


def compiled_graphs(bench: Bench) -> Result:
    if bench.inductor_error:
        return skipped('mode="reduce-overhead" needs Inductor.')
    trial = _try(bench, lambda accelerator: jobs.Compiled(accelerator, mode="reduce-overhead"))
    return trial.result('With mode="reduce-overhead", ')


def collectives(bench: Bench) -> Result:
    group = torch.distributed
    backends = group.Backend.default_device_backend_map if group.is_available() else {}
    if (backend := backends.get(bench.accelerator.kind)) in {None, "gloo", "fake"}:
        return skipped("torch.distributed has no backend that runs on this device's streams.")
    with _without_stepscope():
        group.init_process_group(backend, store=group.HashStore(), rank=0, world_size=1)
    blocking, late = _try(bench, jobs.BlockingCollective), _try(bench, jobs.LateCollective)
    group.destroy_process_group()
    if not blocking.rank["phases"].get("communication"):
        blocking.faults.append("It is not counted as communication.")
    late.faults += [f"With a blocking all-reduce: {fault}" for fault in blocking.faults]
    return late.result(f"One rank of {backend}: a blocking all-reduce is communication; ")


def no_synchronisation(bench: Bench) -> Result:
    """With seconds of work in the device's queue, any wait for the device outlasts that work."""
    accelerator, steps = bench.accelerator, 12
    job = jobs.Tiny(accelerator)

    def stays_ahead(around: contextlib.AbstractContextManager[Any], pause: float) -> bool:
        accelerator.queue_backlog(2000 + 1e3 * steps * pause)
        backlog = accelerator.mark()
        with around:
            for _ in range(steps):
                job.step()
                time.sleep(pause)
        ahead = not backlog.query()
        accelerator.api.synchronize()
        return ahead

    with _without_stepscope():
        for _ in range(3):  # The first launch of a kernel can wait for the device.
            job.step()
    # The pauses give its turn to what stepscope does only once a second.
    if stays_ahead(bench.recording(), pause=0.1):
        return passed(f"A run opened, took {steps} steps and closed while the device was busy.")
    if not stays_ahead(contextlib.nullcontext(), pause=0):
        return skipped("The host does not run ahead of this device even without stepscope.")
    return failed("The host waited for the device under stepscope, and does not without it.")


def memory(bench: Bench) -> Result:
    api, place = bench.accelerator.api, str(bench.accelerator.device)
    if not hasattr(api, "max_memory_allocated"):
        return skipped("This backend's allocator keeps no peak.")
    job = jobs.Eager(bench.accelerator)
    api.reset_peak_memory_stats()
    with bench.recording() as rank:
        job.train()
        true = {"peak_bytes": api.max_memory_allocated(), "last_bytes": api.memory_allocated()}
    seen = {key: rank["memory"].get(place, {}).get(key) for key in true}
    return judged(
        [
            f"{key} on {place} is {seen[key]}, and torch says {true[key]}."
            for key in true
            if not math.isclose(seen[key] or 0, true[key], rel_tol=0.01)
        ],
        f"The peak on {place} is {seen['peak_bytes']} bytes (torch: {true['peak_bytes']}).",
        recorded=seen,
        true=true,
    )


def cost(bench: Bench) -> Result:
    job = jobs.Tiny(bench.accelerator)

    def median_step_ns() -> float:
        times = []
        for _ in range(100):
            start = time.perf_counter_ns()
            job.step()
            times.append(time.perf_counter_ns() - start)
        return statistics.median(times)

    bare, added = [median_step_ns()], []
    for _ in range(7):
        with bench.recording() as rank:
            recorded = median_step_ns()
        if not rank["device_phases"]:
            return failed("The steps have no device times, so their cost cannot be measured.")
        bare.append(median_step_ns())
        added.append(recorded - statistics.mean(bare[-2:]))
    added_ns = round(statistics.median(added))
    share = added_ns / _TYPICAL_STEP_NS
    text = f"A step takes the host {added_ns / 1e3:.0f} us longer: {share:.2%} of a step of 50 ms."
    faults = [f"{text} The limit is {_MOST_COST:.0%}."] if share > _MOST_COST else []
    return judged(faults, text, added_ns=added_ns, bare_ns=round(statistics.median(bare)))


def _errors_of(command: list[str]) -> str:
    return subprocess.run(command, capture_output=True, errors="replace", check=False).stderr


def out_of_memory(bench: Bench) -> Result:
    """One request that can never be met, since filling the device would harm its other users."""
    api, folder = bench.accelerator.api, bench.new_folder()
    if not hasattr(api, "get_device_properties"):
        return skipped("This backend does not say how much memory it has.")
    wanted = 4 * api.get_device_properties(bench.accelerator.device).total_memory
    job = [sys.executable, out_of_memory_job.__file__, str(bench.accelerator.device), str(wanted)]
    if "out of memory" not in _errors_of([bench.program, "run", "-o", folder, *job]).lower():
        # A device in exclusive mode, for one, refuses a second process.
        if "out of memory" not in (errors := _errors_of(job)).lower():
            reason = "Even without stepscope, a second process gets no out-of-memory error here."
            return skipped(reason, output=errors[-4000:])
        return failed("Under `stepscope run`, the job does not end with its out-of-memory error.")
    failure = load(folder).to_dict()["ranks"][0]["attempts"][0]["failure"] or {}
    requested = (failure.get("out_of_memory") or {}).get("requested_bytes")
    faults = []
    if not math.isclose(requested or 0, wanted, rel_tol=0.01):
        faults.append(f"The report has a failed request for {requested} bytes, not {wanted}.")
    true = out_of_memory_job.STEPS, "forward"
    if (seen := (failure.get("step"), failure.get("phase"))) != true:
        faults.append(f"The failure's step and phase are {seen}, not {true}.")
    success = "Under `stepscope run`, the error has its size, step and phase."
    return judged(faults, success, failure=failure)


def window(bench: Bench) -> Result:
    first, count = jobs.WARMUP_STEPS, 3
    bare = _bare_losses(bench, jobs.Eager)
    job = jobs.Eager(bench.accelerator)
    with bench.recording(
        ProfilerObserver(step_range(first, first + count), engine="torch")
    ) as rank:
        job.train()
    faults = []
    windows = [
        (each["first_step"], each["last_step"], each["complete"]) for each in rank["windows"]
    ]
    if windows != [(first, first + count - 1, True)]:
        faults.append(
            f"Steps {first} to {first + count - 1} were asked for, and came as {windows}."
        )
    calls = sum(row["calls"] for row in rank["top_ops"] if row["name"] == "aten::linear")
    if calls != count * job.layers:
        faults.append(f"It has {calls} calls of aten::linear, not {count * job.layers}.")
    if job.losses() != bare:
        faults.append("The losses differ from those without it.")
    kernels = rank["device"]["kernel_calls"] if rank["device"] else 0
    profiler_has_kernels = kernels > 0 or _profiled(bench, jobs.Eager(bench.accelerator))
    if profiler_has_kernels and kernels < 2 * calls:  # Each layer has a product in both passes.
        faults.append(f"It has {kernels} kernels for {calls} layers.")
    what = f"{kernels} kernels" if kernels else "no kernels, as torch.profiler gives none here"
    success = f"A `torch` window has its {count} steps, their operators, and {what}."
    return judged(faults, success, kernel_calls=kernels, linear_calls=calls)


def _profiled(bench: Bench, job: jobs.Eager) -> dict[str, float]:
    path = Path(bench.new_folder(), "trace.json")
    with torch.profiler.profile() as profile:
        job.train()
    profile.export_chrome_trace(str(path))
    return kernel_ns_by_phase(json.loads(path.read_text(errors="replace"))["traceEvents"])


def profiler(bench: Bench) -> Result:
    job = jobs.Eager(bench.accelerator)
    with bench.recording() as rank:
        true_ns = _profiled(bench, job)
    if not true_ns:
        return skipped("torch.profiler gives no kernels on this device.")
    true_ns["step"] = sum(true_ns.values())
    seen_ns = _device_medians(rank)
    return judged(
        _differences(seen_ns, true_ns, _KERNEL_TOLERANCE),
        f"Against torch.profiler's kernels, {_side_by_side(seen_ns, true_ns)}.",
        recorded_ns=seen_ns,
        true_ns=true_ns,
    )
