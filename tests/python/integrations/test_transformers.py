"""Hugging Face's real Trainer, and Accelerate."""

import time
from pathlib import Path

import pytest
import torch
import transformers
from launched import as_if_launched
from models import sleep_in_backward
from support import Stopwatch, calls, only_rank, spans, steps, windows
from test_observers import Witness

import stepscope as ss
from stepscope.integrations.transformers import StepscopeCallback

pytestmark = pytest.mark.filterwarnings("ignore")


class Model(torch.nn.Linear):
    def __init__(self, watch):
        super().__init__(3, 1)
        self.watch = watch

    def forward(self, x, labels):
        self.watch.sleep("forward" if self.training else "eval", 0.002)
        logits = super().forward(x.neg())
        return {"loss": sleep_in_backward(logits, self.watch).mean(), "logits": logits}


class Data(torch.utils.data.Dataset):
    def __init__(self, watch, count, phase):
        self.watch, self.count, self.phase = watch, count, phase

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        self.watch.sleep(self.phase)
        return {"x": torch.ones(3), "labels": 0}


def trainer_with(watch, *callbacks, **options):
    settings = {
        "max_steps": 6,
        "per_device_train_batch_size": 1,
        "gradient_accumulation_steps": 4,
        **options,
    }
    arguments = transformers.TrainingArguments(
        "out", use_cpu=True, report_to=[], disable_tqdm=True, **settings
    )
    data = {"train_dataset": Data(watch, 40, "data"), "eval_dataset": Data(watch, 2, "eval")}
    return transformers.Trainer(Model(watch), arguments, callbacks=list(callbacks), **data)


EVENTFUL = {"eval_strategy": "steps", "eval_steps": 4, "save_steps": 5, "logging_steps": 2}


def assert_labelled_rightly():
    assert [step["step"] for step in steps()] == list(range(6))
    assert [step["step"] for step in steps() if "eval" in step["phases"]] == [4]
    assert [step["step"] for step in steps() if "checkpoint" in step["phases"]] == [5]
    for step in steps()[1:]:
        assert step["phases"]["data"] >= 40e6 <= step["phases"]["backward"]
        assert step["work"] == {"samples": 4}


def test_a_step_is_an_update_with_all_its_fetches():
    profiler = ss.ProfilerObserver(
        ss.schedule(wait=1, warmup=1, active=2, repeat=1), trace_file="t.json"
    )
    callback = StepscopeCallback("run", observers=[profiler, witness := Witness()])
    trainer = trainer_with(Stopwatch(), callback, **EVENTFUL)
    trainer.train()
    assert_labelled_rightly()
    assert (windows(), calls()["aten::neg"]) == ([(2, 3)], 8)
    assert (
        sum(
            span["name"].startswith("Optimizer.step") for span in spans("t.json", "user_annotation")
        )
        == 2
    )
    logged = {
        entry["step"] - 1: entry["loss"] for entry in trainer.state.log_history if "loss" in entry
    }
    assert {s["step"]: s["metrics"]["train/loss"] for s in steps() if s["metrics"]} == logged
    assert list(logged) == [1, 3, 5]
    assert next(info.step for info in witness.infos if "valid/loss" in info.metrics) == 3
    assert next((info.step, info.path) for info in witness.infos if info.path) == (
        4,
        Path("out/checkpoint-5"),
    )


def test_without_the_adapter_steps_and_phases_are_the_same():
    with ss.Run("run", step_on="optimizer"):
        trainer_with(Stopwatch(), **EVENTFUL).train()
    assert_labelled_rightly()


def test_a_resume_is_a_new_attempt_that_goes_on_counting():
    trainer_with(Stopwatch(), StepscopeCallback(), max_steps=3, save_steps=2).train()
    trainer_with(Stopwatch(), StepscopeCallback(), max_steps=5).train("out/checkpoint-2")
    attempts = only_rank("out/stepscope")["attempts"]
    assert [(a["first_step"], a["last_step"], a["state"]) for a in attempts] == [
        (0, 2, "finished"),
        (2, 4, "finished"),
    ]


class Stream(torch.utils.data.IterableDataset):
    """Its fourth batch of two samples takes half a second."""

    def __iter__(self):
        for index in range(1000):
            time.sleep(0.5 if index == 6 else 0)
            yield {"x": torch.ones(3), "labels": 0}


@pytest.mark.parametrize(("adapter", "dispatch"), [(False, True), (False, False), (True, True)])
def test_batches_that_a_resume_skips_are_in_no_step(adapter, dispatch, monkeypatch):
    def trainer(*callbacks, **options):
        made = trainer_with(
            Stopwatch(),
            *callbacks,
            per_device_train_batch_size=2,
            gradient_accumulation_steps=2,
            accelerator_config={"dispatch_batches": dispatch},
            **options,
        )
        made.train_dataset = Stream()
        return made

    trainer(max_steps=3, save_steps=3).train()
    if adapter:
        trainer(StepscopeCallback("run")).train("out/checkpoint-3")
    else:
        with as_if_launched(monkeypatch):
            trainer().train("out/checkpoint-3")
    assert [(step["step"], step["work"]) for step in steps()] == [
        (number, {"samples": 4}) for number in (3, 4, 5)
    ]
    assert steps()[0]["phases"]["data"] < 0.5e9


def test_accelerate_needs_no_adapter():
    from accelerate import Accelerator
    from accelerate.state import AcceleratorState

    AcceleratorState._reset_state(reset_partial_state=True)
    watch, accelerator = Stopwatch(), Accelerator(cpu=True, gradient_accumulation_steps=2)
    model = Model(watch)
    model, optimizer, loader = accelerator.prepare(
        model,
        torch.optim.SGD(model.parameters(), lr=0.1),
        torch.utils.data.DataLoader(Data(watch, 8, "data")),
    )
    with ss.Run("run", step_on="optimizer"):
        for batch in loader:
            with accelerator.accumulate(model):
                accelerator.backward(model(**batch)["loss"])
                optimizer.step()
                optimizer.zero_grad()
    assert only_rank()["step_count"] == 4
    watch.assert_placed(only_rank()["phases"], "data", "forward", "backward")


def test_the_trainers_logs_reach_tensorboard_whatever_its_frequency():
    from test_tensorboard import steps_of

    callback = StepscopeCallback("run", observers=[ss.TensorBoardObserver("tb", every=3)])
    trainer_with(Stopwatch(), callback, logging_steps=3, gradient_accumulation_steps=1).train()
    assert (steps_of("train/loss"), steps_of("timing/step_ms")) == ([2, 5], [0, 2, 3, 5])
