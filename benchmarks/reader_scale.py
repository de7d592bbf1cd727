"""The readers' memory on ten million steps, and their time on ten times the names or restarts.

python reader_scale.py MAKE_RUN [--baseline OTHER_STEPSCOPE] [--steps N]

Needs GNU time, 2 GB for temporary files, and 3 GB of memory for a baseline that keeps every step.
"""

import argparse
import resource
import subprocess
import tempfile
from pathlib import Path

from table import part, row
from traces import cost, measure

import stepscope


def readers(run):
    return {
        "`report`": ["report", run],
        "`diff`": ["diff", run, run],
        "the page": ["report", run, "--html", f"{run}.html"],
        "`export --steps`, CSV": ["export", run, "--steps=100:110", "-o", f"{run}.csv"],
        "`export --steps`, trace": ["export", run, "--steps=100:110", "-o", f"{run}.json"],
    }


def long_run(make_run, steps, baseline, folder):
    part(f"Reading {steps:,} steps")
    run = folder / "long"
    subprocess.run([make_run, run, "1", str(steps)], check=True)
    for label, arguments in readers(run).items():
        seconds, peak, _ = measure("stepscope", *arguments)
        beside = ratio = ""
        if baseline:
            their_seconds, their_peak, _ = measure(baseline, *arguments)
            beside = f"baseline {cost(their_seconds, their_peak)}"
            ratio = (
                f"{seconds / their_seconds:.2f} of the time, {peak / their_peak:.2f} of the memory"
            )
        row(label, cost(seconds, peak), beside, ratio, "100 MB")


def record_names(folder, count):
    with stepscope.Run(folder, strict=True) as run:
        for step in range(count):
            with run.phase(f"phase {step}"):
                pass
            run.step()


def record_attempts(folder, count, stride):
    """Each attempt has 200 steps, and begins `stride` steps after the one before."""
    for attempt in range(count):
        with stepscope.Run(folder, first_step=attempt * stride, strict=True) as run:
            for _ in range(200):
                run.step()


def cpu_seconds(*command):
    """The least of five runs, which other work on the machine disturbs least."""
    times = []
    for _ in range(5):
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        subprocess.run(command, capture_output=True, check=True)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        times.append(after.ru_utime - before.ru_utime + after.ru_stime - before.ru_stime)
    return min(times)


def growth(program, small, large):
    before, after = cpu_seconds(program, *small), cpu_seconds(program, *large)
    return f"{after / before:.1f} times: {before:.3f} s, then {after:.3f} s"


def tenfold(what, count, record, baseline, folder):
    part(f"From {count:,} to {10 * count:,} {what}")
    small, large = folder / f"few {what}", folder / f"many {what}"
    record(small, count)
    record(large, 10 * count)
    for label, arguments in readers(small).items():
        both = arguments, readers(large)[label]
        beside = f"baseline {growth(baseline, *both)}" if baseline else ""
        row(label, growth("stepscope", *both), beside, aim="12 times")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("make_run")
    parser.add_argument("--baseline", help="another build's stepscope command")
    parser.add_argument("--steps", type=int, default=10_000_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        long_run(options.make_run, options.steps, options.baseline, Path(folder))
    for case in [
        ("phase names", 1000, record_names),
        ("restarts", 200, lambda run, count: record_attempts(run, count, stride=190)),
        ("trainings", 200, lambda run, count: record_attempts(run, count, stride=0)),
    ]:
        with tempfile.TemporaryDirectory() as folder:
            tenfold(*case, options.baseline, Path(folder))


if __name__ == "__main__":
    main()
