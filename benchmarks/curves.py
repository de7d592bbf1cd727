"""What a scalar costs the training thread, beside torch's SummaryWriter."""

import statistics
import tempfile
import time

from table import row
from torch.utils.tensorboard import SummaryWriter

import stepscope

STEPS = 2000


def with_stepscope(folder, metrics):
    """The whole of log() and step(), with the run's own record and the timings' curves."""
    with stepscope.Run(folder, observers=[stepscope.TensorBoardObserver(folder)]) as run:
        run.step()
        start = time.perf_counter()
        for _ in range(STEPS):
            run.log(metrics)
            run.step()
        return time.perf_counter() - start


def with_summary_writer(folder, metrics):
    with SummaryWriter(folder) as writer:
        start = time.perf_counter()
        for step in range(STEPS):
            for tag, value in metrics.items():
                writer.add_scalar(tag, value, step)
        return time.perf_counter() - start


def main():
    for count in (1, 10):
        metrics = {f"train/metric{i}": 0.5 for i in range(count)}
        costs = {with_stepscope: [], with_summary_writer: []}
        for _ in range(5):
            for measure, found in costs.items():
                with tempfile.TemporaryDirectory() as folder:
                    found.append(1e6 * measure(folder, metrics) / STEPS / count)
        ours, theirs = map(statistics.median, costs.values())
        figure, peer = f"a TensorBoard scalar, {count} a step", f"SummaryWriter {theirs:.0f} µs"
        row(figure, f"{ours:.2f} µs", peer, f"1/{theirs / ours:.0f}")


if __name__ == "__main__":
    main()
