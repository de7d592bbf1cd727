"""Memory does not grow with a run or with a trace."""

import subprocess
import sys
from pathlib import Path

from support import execute, marks

MAKE_TRACE = Path(__file__).parents[3] / "build/dev/benchmarks/make_trace"


STEPPING = """
    import ctypes, torch, stepscope
    class Heap(ctypes.Structure):  # glibc's struct mallinfo
        _fields_ = [("counts", ctypes.c_int * 10)]
    mallinfo = ctypes.CDLL(None).mallinfo
    mallinfo.restype = Heap
    def heap_bytes():
        counts = mallinfo().counts
        return counts[4] + counts[7]  # hblkhd and uordblks: all that is in use

    model, batch = torch.nn.Linear(1, 1), torch.ones(1)
    def growth(steps, kept):
        before = heap_bytes()
        for _ in range(steps):
            run.log({"loss": model(batch)})
            run.step()
            kept(None)
        return heap_bytes() - before

    with stepscope.Run("run", observers=[stepscope.Observer()]) as run:
        growth(10_000, id)
        pointers = []
        print(growth(45_000, id), growth(45_000, pointers.append))
"""


def test_a_hundred_thousand_steps_keep_nothing(script):
    """The second half keeps one pointer a step, to show that so little would be seen."""
    result = execute("python", script(STEPPING), env={"PYTHONMALLOC": "malloc"})
    plain, keeping = map(int, result.stdout.split())
    assert plain < 4 * 45_000 < keeping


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
