"""What always-on recording adds to a training step, beside the bare loop and TraceML.

A process alternates short blocks of steps with and without the profiler. The figure is the median
of the differences between a profiled block's median step and its two bare neighbours'.
"""

import argparse
import contextlib
import importlib.util
import json
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import torch
from torch import nn

import stepscope


def make_step(modules, width):
    """One step of an MLP that has this many modules, with a DataLoader and SGD."""
    torch.manual_seed(0)
    padding = (nn.Identity() for _ in range(modules - 4))
    model = nn.Sequential(nn.Linear(width, width), nn.ReLU(), *padding, nn.Linear(width, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-6)

    class Batches(torch.utils.data.IterableDataset):
        def __iter__(self):
            batch = torch.randn(max(width // 4, 1), width)
            while True:
                yield batch

    batches = iter(torch.utils.data.DataLoader(Batches(), batch_size=None))

    def step():
        optimizer.zero_grad()
        model(next(batches)).sum().backward()
        optimizer.step()

    return model, step


def median_step(step, count):
    times = []
    for _ in range(count):
        start = time.perf_counter_ns()
        step()
        times.append(time.perf_counter_ns() - start)
    return statistics.median(times)


def paired(step, profiled, seconds):
    """The bare step, what `profiled()` adds, and the half-width of a 95% interval, in µs."""
    block = max(8, int(10e6 / median_step(step, 20)))
    bare, added = [], []
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        median_step(step, 2)
        before = median_step(step, block)
        with profiled() as profiled_step:
            median_step(profiled_step, 2)
            during = median_step(profiled_step, block)
        median_step(step, 2)
        after = median_step(step, block)
        bare.append((before + after) / 2)
        added.append(during - bare[-1])
    added.sort()
    middle, reach = len(added) // 2, round(len(added) ** 0.5)
    spread = (added[min(middle + reach, len(added) - 1)] - added[max(middle - reach, 0)]) / 2
    return statistics.median(bare) / 1e3, statistics.median(added) / 1e3, spread / 1e3


def measure_stepscope(modules, width, seconds):
    _, step = make_step(modules, width)

    @contextlib.contextmanager
    def profiled():
        with tempfile.TemporaryDirectory() as folder:
            with stepscope.Run(folder, step_on="optimizer", strict=True):
                yield step
            assert "forward" in stepscope.load(folder).to_dict()["ranks"][0]["phases"]

    return paired(step, profiled, seconds)


def measure_traceml(modules, width, seconds):
    """TraceML cannot take its patches out, so the bare blocks pay for part of it: a lower bound."""
    import traceml_ai

    traceml_ai.init(mode="auto", on_missing_aggregator="raise")
    model, step = make_step(modules, width)

    def traced():
        with traceml_ai.trace_step(model):
            step()

    return paired(step, lambda: contextlib.nullcontext(traced), seconds)


def under_traceml(*case):
    """Runs this file again under TraceML's launcher, which starts its aggregator."""
    with tempfile.TemporaryDirectory() as folder:
        result = Path(folder, "result.json")
        subprocess.run(
            ["traceml", "run", os.path.abspath(__file__), "--mode", "summary"],
            env={**os.environ, "OVERHEAD_CASE": json.dumps([str(result), *case])},
            cwd=folder,
            capture_output=True,
            check=True,
        )
        return json.loads(result.read_text())


def width_for(modules, milliseconds):
    """The layer width at which a step takes about this long here."""
    low, high = 4, 2048
    while high - low > 4:
        width = (low + high) // 2
        _, step = make_step(modules, width)
        low, high = (width, high) if median_step(step, 9) < milliseconds * 1e6 else (low, width)
    return low


def show(profiler, modules, figures):
    bare, added, spread = figures
    print(
        f"{profiler:10} {modules:5} modules, {bare / 1e3:5.2f} ms step: "
        f"{added:+6.1f} ± {spread:4.1f} µs, {1 + added / bare:.4f} times the bare loop",
        flush=True,
    )
    return added


def main():
    torch.set_num_threads(1)
    if case := os.environ.get("OVERHEAD_CASE"):
        result, *arguments = json.loads(case)
        Path(result).write_text(json.dumps(measure_traceml(*arguments)))
        return
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30, help="for each row")
    seconds = parser.parse_args().seconds

    cases = [(4, 4), *((modules, width_for(modules, 5)) for modules in (4, 100, 1000))]
    ours = [show("stepscope", case[0], measure_stepscope(*case, seconds)) for case in cases]
    if importlib.util.find_spec("traceml_ai") is None:
        print("TraceML is not installed: pip install traceml-ai")
        return
    for case, added in zip(cases[:2], ours, strict=False):
        theirs = show("TraceML", case[0], under_traceml(*case, seconds))
        print(f"{'':10} stepscope adds {added / theirs:.2f} of that")


if __name__ == "__main__":
    main()
