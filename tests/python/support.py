"""What the tests share."""

import json
import os
import subprocess
import time

import stepscope

# The start of a script: train(n) does n steps of four samples.
TRAINING = """
    import torch
    def train(steps, wrap=lambda model: model, workers=0):
        torch.manual_seed(0)
        model = wrap(torch.nn.Linear(3, 1))
        optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
        data = torch.randn(4 * steps, 3)
        for batch in torch.utils.data.DataLoader(data, batch_size=4, num_workers=workers):
            model(batch).sum().backward()
            optimizer.step()
"""


def execute(*command, status=0, env=None, **options):
    result = subprocess.run(
        [str(word) for word in command],
        capture_output=True,
        text=True,
        timeout=900,
        check=False,
        env={**os.environ, **(env or {})},
        **options,
    )
    assert result.returncode == status, result.stderr
    return result


def cli(*arguments, **options):
    return execute("stepscope", *arguments, **options)


def record(*command, **options):
    """``stepscope run`` into the folder ``run``."""
    return cli("run", "-o", "run", *command, **options)


def strict_json(text):
    def refuse(constant):
        raise ValueError(f"{constant} is not JSON")

    return json.loads(text, parse_constant=refuse)


def report(path="run"):
    return strict_json(cli("report", path, "--json", "--per-step").stdout)


def only_rank(path="run"):
    (rank,) = stepscope.load(path).to_dict(per_step=True)["ranks"]
    for step in rank["steps"]:
        assert sum(step["phases"].values()) == step["duration_ns"]
    return rank


def steps(path="run"):
    return only_rank(path)["steps"]


def one_line(text):
    return " ".join(text.split())


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)


class Stopwatch:
    """Sleeps, and keeps the time that it really took under a name."""

    def __init__(self):
        self.ns = {}

    def sleep(self, name, seconds=0.01):
        start = time.monotonic_ns()
        time.sleep(seconds)
        self.ns[name] = self.ns.get(name, 0) + time.monotonic_ns() - start

    def assert_placed(self, phases):
        """Each sleep is in its phase. Since the phases sum to the whole, it is in no other."""
        for name, ns in self.ns.items():
            assert phases.get(name, 0) >= ns, (name, ns, phases)
