"""``Run``, the module-level calls and ``load``."""

import os
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from support import execute, only_rank, report, steps

import stepscope as ss


def test_metrics_and_work():
    with ss.Run("run") as run:
        loss = torch.tensor(0.5, requires_grad=True) * 3
        run.log({"float": 0.25, "int": 3, "numpy": np.float32(2), "tensor": loss, "nan": np.nan})
        run.log({"int": 4})
        run.step({"tokens": np.int64(7)})
        run.log({"float": 9, "final": 1})
    (step,) = steps()
    assert step["work"] == {"tokens": 7}
    assert step["metrics"] == {
        **{"float": 0.25, "int": 4, "numpy": 2, "tensor": 1.5},
        **{"nan": None, "final": 1},
    }


def test_numbering_and_rates_after_a_resume():
    with ss.Run("run", first_step=5):
        ss.step({"samples": 32})
        ss.set_step(1_000_000)
        ss.step({"samples": 32})
        ss.step({"samples": 32})
    rank = only_rank()
    assert [step["step"] for step in rank["steps"]] == [5, 1_000_000, 1_000_001]
    seconds = sum(step["duration_ns"] for step in rank["steps"]) / 1e9
    assert rank["rates"] == pytest.approx({"steps": 3 / seconds, "samples": 96 / seconds})


def test_paused_time_is_in_no_step():
    start = time.monotonic_ns()
    with ss.Run("run") as run:
        with run.phase("eval"), run.paused(), run.phase("inside"):
            time.sleep(0.05)
            run.step()
        run.step()
    (step,) = steps()
    assert step["duration_ns"] <= time.monotonic_ns() - start - 50e6
    assert "inside" not in step["phases"]


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda run: ss.Run(step_on="epoch"), ValueError, "step_on"),
        (lambda run: ss.Run(step_on="epoch", enabled=False), ValueError, "step_on"),
        (lambda run: ss.Run(first_step=-1), ValueError, "first_step"),
        (lambda run: ss.Run(first_step=1.5), TypeError, "first_step"),
        (lambda run: ss.Run(3), TypeError, "dir"),
        (lambda run: run.phase(""), ValueError, "empty"),
        (lambda run: run.phase(None), TypeError, "str"),
        (lambda run: run.log(0.5), TypeError, "metrics"),
        (lambda run: run.log({1: 2}), TypeError, "str"),
        (lambda run: run.log({"loss": "high"}), TypeError, "loss"),
        (lambda run: run.log({"loss": torch.ones(2)}), ValueError, "2 elements"),
        (lambda run: run.step(32), TypeError, "work"),
        (lambda run: run.step({"tokens": -1}), ValueError, "tokens"),
    ],
)
def test_wrong_arguments_raise_at_once_and_lose_nothing(call, error, words):
    with ss.Run("run") as run:
        with pytest.raises(error, match=words):
            call(run)
        run.step()
    assert len(steps()) == 1


def test_a_new_run_closes_the_open_one():
    first = ss.Run("a")
    first.step()
    with ss.Run("b"):
        first.step()
        first.close()
        with ss.phase("mine"):
            torch.nn.ReLU()(torch.ones(1))
        ss.step()
    ss.step()
    assert [(only_rank(d)["state"], len(steps(d))) for d in "ab"] == [("finished", 1)] * 2
    assert {"mine", "forward"} <= set(only_rank("b")["phases"])


@pytest.mark.parametrize(
    ("argument", "env"), [("enabled=False", {}), ("", {"STEPSCOPE_DISABLE": "1"})]
)
def test_off_means_off(argument, env):
    code = f"""if True:
        import gc, os, sys, stepscope as ss
        state = lambda: (set(sys.modules), os.listdir("/proc/self/task"),
                         sys.meta_path[:], gc.callbacks[:])
        before = state()
        with ss.Run({argument}) as run, run.phase("a"), ss.phase("b"):
            run.log({{"a": 1}}), run.step(), ss.step()
            assert state() == before and run.dir is None
        assert not {{"torch", "numpy"}} & set(sys.modules)
    """
    execute(sys.executable, "-c", code, env=env)
    assert os.listdir() == []


def test_the_default_directory(monkeypatch):
    def directory():
        with ss.Run() as run:
            run.step()
        return run.dir.relative_to(Path.cwd())

    first, second = directory(), directory()
    assert first != second
    assert first.parent == Path("stepscope-runs")
    monkeypatch.setenv("SLURM_JOB_ID", "../42")
    assert directory() == Path("stepscope-runs/job-.._42")
    monkeypatch.setenv("STEPSCOPE_DIR", "chosen")
    assert directory() == Path("chosen")
    assert ss.load().to_dict()["ranks"][0]["attempts"][0]["job_id"] == "../42"


def test_an_exception_is_the_attempts_failure():
    def train():
        with ss.Run("run") as run:
            run.step()
            with run.phase("outer"):
                torch.nn.Linear(3, 1)(torch.ones(5))

    with pytest.raises(RuntimeError) as raised:
        train()
    (attempt,) = only_rank()["attempts"]
    assert attempt["state"] == "failed"
    assert attempt["failure"] == {
        **{"out_of_memory": None, "signal": None},
        **{"kind": "RuntimeError", "message": str(raised.value)},
        **{"step": 1, "phase": "forward"},
    }


def test_load_agrees_with_the_command_and_feeds_pandas():
    with ss.Run("run") as run:
        with run.phase("data"):
            run.log({"loss": 2})
        run.step()
        assert only_rank()["state"] == "running"
        run.step()
    loaded = ss.load(Path("run"))
    assert loaded.to_dict(per_step=True) == report()
    assert "steps" not in loaded.to_dict()["ranks"][0]
    assert str(loaded).startswith(loaded.to_dict()["verdict"])
    table = pd.DataFrame(loaded.steps)
    assert table.filter(regex="^phases").sum(axis=1).tolist() == table["duration_ns"].tolist()
    assert table["metrics.loss"].tolist()[0] == 2
    assert pd.DataFrame(loaded.ops).empty
    with pytest.raises(ss.Error, match="Expected a run directory"):
        ss.load("nowhere")


def test_too_many_names_are_one_warning(capfd):
    with ss.Run("run") as run:
        for i in range(17000):
            run.log({f"loss/{i}": i})
            run.step()
    assert capfd.readouterr().err.count("warning") == 1
    assert len(steps()) == 17000
    assert steps()[16000]["metrics"] == {"loss/16000": 16000}
