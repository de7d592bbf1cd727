"""What device times add to a training step: calls on events, and the host's time.

It uses the accelerator at hand, or else the tests' simulated one, which also counts the calls. A
process alternates blocks of steps without and with a run. The figure is the median of the
differences between a recorded block's median step and its two bare neighbours'.
"""

import argparse
import contextlib
import importlib
import itertools
import statistics
import sys
import tempfile
import time
from pathlib import Path

import torch
from table import part, row
from torch import nn

import stepscope

SETTLING_STEPS = 20
TYPICAL_STEP_US = 50_000


def find_device():
    if torch.cuda.is_available():
        return "cuda"
    if not torch.accelerator.is_available():
        sys.path.append(str(Path(__file__).parents[1] / "tests/python"))
        importlib.import_module("simulated_device")
    return torch.accelerator.current_accelerator().type


def make_step(device, micro_batches=1):
    """A step with a DataLoader, a loss module and SGD, in which the device has little to do."""
    model = nn.Linear(4, 1).to(device)
    criterion = nn.MSELoss()
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-6)
    batch = torch.ones(2, 4, device=device), torch.ones(2, 1, device=device)

    class Batches(torch.utils.data.IterableDataset):
        def __iter__(self):
            return itertools.repeat(batch)

    batches = iter(torch.utils.data.DataLoader(Batches(), batch_size=None))

    def step():
        optimizer.zero_grad()
        for x, y in itertools.islice(batches, micro_batches):
            criterion(model(x), y).backward()
        optimizer.step()

    return step


@contextlib.contextmanager
def recording(device):
    with tempfile.TemporaryDirectory() as folder:
        with stepscope.Run(folder, step_on="optimizer", strict=True):
            yield
        (rank,) = stepscope.load(folder).to_dict()["ranks"]
    assert rank["device_phases"] or device == "cpu", "the steps have no device times"


def block(step, count=60):
    """The median step in µs, after some in which a run finds the device and makes its events."""
    times = []
    for _ in range(SETTLING_STEPS + count):
        start = time.perf_counter_ns()
        step()
        times.append(time.perf_counter_ns() - start)
    return statistics.median(times[SETTLING_STEPS:]) / 1e3


def paired(device, step, seconds):
    """The bare step, what a run adds, and the half-width of a 95% interval, in µs."""
    block(step)
    bare, added = [block(step)], []
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline or len(added) < 5:
        with recording(device):
            during = block(step)
        bare.append(block(step))
        added.append(during - statistics.mean(bare[-2:]))
    added.sort()
    middle, reach = len(added) // 2, round(len(added) ** 0.5)
    spread = (added[min(middle + reach, len(added) - 1)] - added[max(middle - reach, 0)]) / 2
    return statistics.median(bare), statistics.median(added), spread


def calls_per_step(sim, step, count=100):
    block(step)
    before = sim.counts()
    for _ in range(count):
        step()
    return {name: (calls - before[name]) / count for name, calls in sim.counts().items()}


def show_calls(sim, step):
    bare = calls_per_step(sim, step)
    with recording("sim"):
        ours = calls_per_step(sim, step)
    names = "records", "queries", "elapsed_times"
    kinds = ", ".join(f"{ours[name]:.3g} {name.replace('_', ' ')}" for name in names)
    total, bare_total = (sum(calls[name] for name in names) for calls in (ours, bare))
    row("calls on events in a step", f"{total:.3g}: {kinds}", f"bare {bare_total:g}")
    waits = ours["synchronisations"], bare["synchronisations"]
    row("synchronisations in a step", f"{waits[0]:g}", f"bare {waits[1]:g}", aim="0")


def show(what, figures, aim=""):
    bare, added, spread = figures
    ratio = f"{added / TYPICAL_STEP_US:.2%} of a 50 ms step"
    row(
        f"host time added, {what}",
        f"{added:.1f} ± {spread:.1f} µs",
        f"bare {bare:.0f} µs",
        ratio,
        aim,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=12, help="for each row")
    seconds = parser.parse_args().seconds
    torch.set_num_threads(1)
    device = find_device()
    sim = sys.modules.get("simulated_device")

    part(f"Device times ({getattr(torch, device).get_device_name()})")
    # First, since a run times any device that holds tensors.
    show("with no device", paired("cpu", make_step("cpu"), seconds))
    step = make_step(device)
    show("on the device", paired(device, step, seconds), aim="" if sim else "0.2%")
    show("with 8 micro-batches", paired(device, make_step(device, 8), seconds))
    if sim:
        show_calls(sim, step)


if __name__ == "__main__":
    main()
