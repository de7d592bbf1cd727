"""``export`` of trace files, and of a run with its windows."""

import collections
import csv

import pytest
import torch
from made_up_traces import ALL_REDUCE, Rank, compute, train_together, write_job
from support import cli, marks, report, spans, trace
from test_traces import CORPUS, needs_corpus

import stepscope as ss


def process_names(path):
    events = trace(path)["traceEvents"]
    return {e["pid"]: e["args"]["name"] for e in events if e["name"] == "process_name"}


@pytest.mark.parametrize("clock_error", [0, 5_000_000])
def test_ranks_are_kept_apart_and_lined_up(clock_error):
    ranks = train_together(2, lambda rank, number, _: compute(rank, 1000 + 500 * number))
    write_job(ranks, clock_errors={1: clock_error})
    said = cli("export", "traces", "-o", "traces/all.json.gz").stderr
    assert ("moved rank 1 by up to 5.00 s" in said) == bool(clock_error)
    names = process_names("traces/all.json.gz")
    assert sorted(names.values()) == ["rank 0: python"] * 2 + ["rank 1: python"] * 2
    ends = collections.defaultdict(list)
    for kernel in spans("traces/all.json.gz", "kernel"):
        if kernel["name"] == ALL_REDUCE:
            ends[names[kernel["pid"]]].append(kernel["ts"] + kernel["dur"])
    assert len(ends["rank 0: python"]) == 5
    assert ends["rank 0: python"] == ends["rank 1: python"]
    flows = [e["id"] for e in trace("traces/all.json.gz")["traceEvents"] if e["ph"] in "sf"]
    assert set(collections.Counter(flows).values()) == {2}
    # The export now lies among its sources.
    assert [rank["step_count"] for rank in report("traces")["ranks"]] == [5, 5]


def test_a_step_takes_its_kernels_along_however_late_they_ran():
    rank = Rank()
    for step in range(5):
        rank.launch(1000, kernel=f"of step {step}")
        rank.step(step)
    cli("export", rank.write("rank2.json"), "-o", "cut.json", "--steps", "3:4")
    assert marks("cut.json") == [3]
    kept = [span["name"] for span in spans("cut.json", "kernel", "cpu_op")]
    assert kept == ["of step 3", "aten::mm"]
    assert [e["ph"] for e in trace("cut.json")["traceEvents"] if e["ph"] in "sf"] == ["s", "f"]
    found = report("cut.json")
    assert found["ranks"][0]["rank"] == 2
    assert "cut from a longer trace" in found["warnings"][0]


@needs_corpus
@pytest.mark.parametrize("folder", ["ascend-single", "rocm-mi300-qwen", "cuda-old-small"])
def test_one_real_rank_reads_back_the_same(folder):
    cli("export", CORPUS / folder, "-o", "copy.json")
    (copy,), (original,) = report("copy.json")["ranks"], report(CORPUS / folder)["ranks"]
    for key in "steps", "top_ops", "device":
        assert copy[key] == original[key]


def test_csv_of_some_ranks():
    write_job(train_together(3))
    cli("export", "traces", "-o", "steps.csv", "--ranks", "0,2", "--steps", "1:3")
    with open("steps.csv", newline="") as file:
        rows = [(row["rank"], row["step"]) for row in csv.DictReader(file)]
    assert rows == [("0", "1"), ("0", "2"), ("2", "1"), ("2", "2")]
    assert "rank 5" in cli("export", "traces", "-o", "x.json", "--ranks", "5", status=2).stderr


def test_a_run_with_its_windows(engine):
    with ss.Run("run", observers=[ss.ProfilerObserver(ss.step_range(2, 5), engine=engine)]) as run:
        for _ in range(7):
            torch.ones(2).cos()
            run.step()
    before = report()
    cli("export", "run", "-o", "run/all.json", "--steps", "3:")
    assert marks("run/all.json") == [3, 4, 5, 6]
    steps = [s for s in spans("run/all.json", "user_annotation") if "Step#" in s["name"]]
    calls = [s["ts"] for s in spans("run/all.json", "cpu_op") if s["name"] == "aten::cos"]
    assert len(calls) == 2
    assert steps[0]["ts"] - 1000 < calls[0] < calls[1] < steps[2]["ts"] + 1000
    assert report() == before
