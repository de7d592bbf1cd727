"""The native engine beside torch.profiler, on an operator-bound model and a transformer."""

import argparse
import contextlib
import ctypes
import multiprocessing
import os
import random
import resource
import statistics
import tempfile
import time
from pathlib import Path

import torch
from table import part, row
from torch import nn

import stepscope
from stepscope._engines import bridge

CPU = [torch.profiler.ProfilerActivity.CPU]
WINDOW = 200


def make_step(name):
    torch.set_num_threads(1)
    if name == "operator-bound":
        model = nn.Sequential(*(m for _ in range(45) for m in (nn.Linear(8, 8), nn.ReLU())))
        batch = torch.randn(4, 8)
    else:
        layer = nn.TransformerEncoderLayer(64, 4, 256, batch_first=True)
        model, batch = nn.TransformerEncoder(layer, 4), torch.randn(4, 32, 64)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-6)

    def step():
        optimizer.zero_grad()
        model(batch).sum().backward()
        optimizer.step()

    for _ in range(20):
        step()
    return step


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def cost_per_event(name, library, duration):
    """Single steps with each callback and with none, in random order, within open windows."""
    step = make_step(name)
    with stepscope.profile(engine="native") as counted:
        step()
    events = len(counted.events())
    callbacks = ctypes.CDLL(library)
    added = {"floor": [], "clocks": [], "native": [], "torch": []}
    deadline = time.monotonic() + duration
    while time.monotonic() < deadline:
        with (
            stepscope.profile(engine="native") as ours,
            torch.profiler.profile(activities=CPU) as theirs,
        ):
            switches = {
                "bare": lambda on: None,
                "floor": callbacks.set_empty_callback,
                "clocks": callbacks.set_clock_callback,
                "native": lambda on: ours.toggle_collection_dynamic(on, CPU),
                "torch": lambda on: theirs.toggle_collection_dynamic(on, CPU),
            }
            switches["native"](False)
            switches["torch"](False)
            for turn in range(100):
                kinds = ["bare", "floor", "clocks", "native"] + ["torch"] * (turn % 5 == 0)
                times = {}
                for kind in random.sample(kinds, len(kinds)):
                    switches[kind](True)
                    times[kind] = seconds(step)
                    switches[kind](False)
                for kind in kinds[1:]:
                    added[kind].append(1e9 * (times[kind] - times["bare"]) / events)
            switches["torch"](True)
    return events, {kind: median_and_spread(each) for kind, each in added.items()}


def median_and_spread(values):
    values = sorted(values)
    middle, reach = len(values) // 2, int(len(values) ** 0.5)
    return values[middle], (values[middle + reach] - values[middle - reach]) / 2


def peak_mib():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def one_window(name, profiler):
    """Everything about a window that is exported to a folder, in a process of its own."""
    step = make_step(name)
    api = stepscope if profiler == "native" else torch.profiler
    with api.profile(activities=CPU):  # What is loaded once is no cost of a window.
        step()

    def bare():
        return seconds(lambda: [step() for _ in range(WINDOW // 2)])

    with tempfile.TemporaryDirectory() as folder:
        bare_seconds, memory = bare(), peak_mib()
        start = time.perf_counter()
        schedule = api.schedule(wait=0, warmup=1, active=WINDOW, repeat=1)
        handler = api.tensorboard_trace_handler(folder)
        with api.profile(activities=CPU, schedule=schedule, on_trace_ready=handler) as prof:
            prof.step()
            for _ in range(WINDOW):
                step()
                pause = seconds(prof.step)
        whole = time.perf_counter() - start
        memory = peak_mib() - memory
    added = whole - bare_seconds - bare()
    return {
        "pause": pause,
        "added": added,
        "memory": memory,
        "averages": seconds(prof.key_averages),
    }


def in_new_process(function, *arguments):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=25, help="for each cost per event")
    parser.add_argument("--models", nargs="+", default=["operator-bound", "transformer"])
    parser.add_argument("--no-window", action="store_true", help="only the cost per event")
    options = parser.parse_args()
    os.environ["TORCH_CPP_LOG_LEVEL"] = "ERROR"
    root = Path(__file__).parents[1]
    os.environ["CPLUS_INCLUDE_PATH"] = f"{root / 'src'}:{root / 'include'}"
    with contextlib.ExitStack() as stack:
        library = Path(stack.enter_context(tempfile.TemporaryDirectory()), "empty.so")
        bridge.compile_against_torch(Path(__file__).with_name("empty_callback.cpp"), library)
        for name in options.models:
            part(f"A `native` window, {name}")
            if options.seconds:
                events, costs = in_new_process(cost_per_event, name, str(library), options.seconds)
                ns = {
                    kind: f"{cost:.0f} ± {spread:.0f} ns" for kind, (cost, spread) in costs.items()
                }
                ratio = {kind: cost / costs["floor"][0] for kind, (cost, _) in costs.items()}
                row(
                    f"added to each of {events:,} events a step",
                    ns["native"],
                    f"the floor {ns['floor']}; torch.profiler {ns['torch']}",
                    f"{ratio['native']:.2f} of the floor; torch.profiler {ratio['torch']:.2f}",
                    "1.05",
                )
                clocks = f"{ratio['clocks']:.2f} of the floor"
                row("a callback that only reads the clock twice", "", ns["clocks"], clocks)
            if options.no_window:
                continue
            runs = [in_new_process(one_window, name, "native") for _ in range(3)]
            theirs = in_new_process(one_window, name, "torch")
            for figure, label, unit in [
                ("pause", "training paused at the end", "s"),
                ("added", "all added time", "s"),
                ("averages", "key_averages", "s"),
                ("memory", "added memory", "MiB"),
            ]:
                ours = statistics.median(run[figure] for run in runs)
                peer = f"torch.profiler {theirs[figure]:.3g} {unit}"
                row(label, f"{ours:.3g} {unit}", peer, f"1/{theirs[figure] / ours:,.0f}")


if __name__ == "__main__":
    main()
