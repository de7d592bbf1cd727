"""Memory does not grow with a run or with a trace."""

import subprocess
import sys
from pathlib import Path

from support import execute, marks

MAKE_TRACE = Path(__file__).parents[3] / "build/dev/benchmarks/make_trace"


def test_a_hundred_thousand_steps_keep_nothing(script):
    name = script(
        """
        import torch, stepscope
        model = torch.nn.Linear(1, 1)
        with stepscope.Run("run") as run:
            for step, batch in enumerate([torch.ones(1)] * 100_000):
                run.log({"loss": model(batch)})
                run.step()
                if step in {10_000, 99_999}:
                    print(int(open("/proc/self/statm").read().split()[1]) * 4096)
        """
    )
    early, late = map(int, execute("python", name).stdout.split())
    assert late - early < 20e6


def peak_bytes(*command):
    """A child's peak begins at its parent's size, so a small process starts it."""
    measure = (
        "import resource, subprocess, sys;"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)"
    )
    return int(subprocess.check_output([sys.executable, "-c", measure, *command]))


def test_a_gigabyte_of_trace_is_read_and_cut_in_little_memory():
    execute(MAKE_TRACE, "big.json", "--megabytes", 1000, "--steps", 10)
    try:
        assert peak_bytes("stepscope", "report", "big.json") < 100e6
        assert (
            peak_bytes("stepscope", "export", "big.json", "--steps=3:4", "-o", "cut.json") < 100e6
        )
    finally:
        Path("big.json").unlink()
    assert Path("cut.json").stat().st_size < 150e6
    assert marks("cut.json") == [3]
    Path("cut.json").unlink()
