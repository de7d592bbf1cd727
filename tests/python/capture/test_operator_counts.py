"""How often an operator counts, and what its share is of."""

import contextlib
import functools

import pytest
import torch
from made_up_traces import Rank
from support import cli, report
from torch.utils import checkpoint
from torch.utils._python_dispatch import TorchDispatchMode

import stepscope as ss

ENGINES = {
    "native": {"engine": "native"},
    "torch": {"engine": "torch"},
    "summed-by-torch": {"engine": "torch", "with_flops": True, "with_stack": True},
}


class Repeats(TorchDispatchMode):
    def __init__(self, times=1):
        super().__init__()
        self.times = times

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        return [func(*args, **(kwargs or {})) for _ in range(self.times)][-1]


def profiled(work, engine):
    """The rows of key_averages() and of a report, by name."""
    work()
    with ss.profile(**ENGINES[engine]) as profiler:
        work()
    profiler.export_chrome_trace("trace.json")
    averages = {row.key: row for row in profiler.key_averages()}
    return averages, {row["name"]: row for row in ss.load("trace.json").ops}


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(("modes", "calls"), [([], 5), ([1], 5), ([1, 1], 5), ([2], 10)])
def test_a_modes_redispatch_is_no_second_call(engine, modes, calls):
    matrix = torch.ones(30, 30)

    def work():
        with contextlib.ExitStack() as stack:
            for times in modes:
                stack.enter_context(Repeats(times))
            for _ in range(5):
                torch.mm(matrix, matrix)
                matrix.detach()

    averages, ops = profiled(work, engine)
    for name in ("aten::mm", "aten::detach"):
        assert (averages[name].count, ops[name]["calls"]) == (calls, calls)
    row, op = averages["aten::mm"], ops["aten::mm"]
    assert row.cpu_time_total == pytest.approx(op["total_ns"] / 1000, rel=0.01)
    assert row.self_cpu_time_total == pytest.approx(op["self_ns"] / 1000, rel=0.01)
    assert op["self_ns"] <= op["total_ns"]
    if engine == "summed-by-torch":
        assert row.flops == calls * 2 * 30**3


@pytest.mark.parametrize("engine", ENGINES)
def test_selective_checkpointing_counts_the_recomputation_once(engine):
    matrix = torch.ones(8, 8, requires_grad=True)
    saves_nothing = functools.partial(checkpoint.create_selective_checkpoint_contexts, [])

    def work():
        checkpoint.checkpoint(
            lambda x: x.mm(x).relu(), matrix, use_reentrant=False, context_fn=saves_nothing
        ).sum().backward()

    averages, ops = profiled(work, engine)
    assert (averages["aten::mm"].count, ops["aten::mm"]["calls"]) == (1 + 1 + 2,) * 2


def test_recursion_and_a_subclasss_calls_all_count():
    rank = Rank()
    for depth, name in enumerate(["aten::mm", "aten::mm", "PythonSubclass", "aten::mm"]):
        rank.span("cpu_op", name, rank.host + depth, 100 - 2 * depth)
    ops = report(rank.write("trace.json"))["ranks"][0]["top_ops"]
    assert (ops[0]["name"], ops[0]["calls"]) == ("aten::mm", 3)


def test_a_share_is_of_the_step():
    rank = Rank()
    rank.spend("aten::sort", 50_000)
    rank.step_start = rank.host
    for step in range(3):
        rank.spend("aten::sort", 1000)
        rank.launch(2500)
        rank.host += 8980
        rank.step(step)
    assert report(rank.write("trace.json"))["ranks"][0]["op_shares"]["aten::sort"] == 0.1
    rows = [line.split() for line in cli("report", "trace.json").stdout.splitlines() if line]
    shares = {row[0]: row[-1] for row in rows}
    assert (shares["aten::sort"], shares["gemm"]) == ("10%", "25%")
