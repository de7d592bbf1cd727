"""The verdicts of `stepscope diff` on real runs: pairs of identical ones, and pairs whose second
does 30% more of the same work. The figures are in docs/diff.md.
"""

import argparse
import collections
import json
import subprocess
import tempfile
from pathlib import Path

import torch
from busy_machine import busy_machine
from torch import nn

import stepscope as ss


def record(path, micro_batches, steps):
    model = nn.Sequential(nn.Linear(128, 256), nn.ReLU(), nn.Linear(256, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-6)
    batch = torch.randn(64, 128)
    with ss.Run(path) as run:
        for _ in range(steps):
            for _ in range(micro_batches):
                model(batch).sum().backward()
            optimizer.step()
            run.step()


def verdict(a, b):
    result = json.loads(subprocess.check_output(["stepscope", "diff", "--json", a, b]))
    return result["verdict"], result["step_time"]["change"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=20)
    parser.add_argument("--runs", type=int, default=1, help="on each side")
    parser.add_argument("--steps", type=int, default=60)
    parser.add_argument("--load", type=int, default=2, help="busy processes for each core, at most")
    options = parser.parse_args()
    torch.set_num_threads(1)
    results = {"identical": [], "30% more": []}
    with busy_machine(options.load):
        for _ in range(options.pairs):
            with tempfile.TemporaryDirectory() as folder:
                for run in range(options.runs):
                    for side, micro_batches in ("before", 20), ("identical", 20), ("30% more", 26):
                        record(Path(folder, side, str(run)), micro_batches, options.steps)
                for side, found in results.items():
                    found.append(verdict(Path(folder, "before"), Path(folder, side)))
    for side, found in results.items():
        verdicts, changes = zip(*found, strict=True)
        counts = dict(collections.Counter(verdicts))
        print(f"{side}: {counts}; changes from {min(changes):+.0%} to {max(changes):+.0%}")


if __name__ == "__main__":
    main()
