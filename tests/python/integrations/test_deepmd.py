"""The adapter for DeePMD-kit. The released package itself is in test_install.py."""

import contextlib
import os
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from support import marks, only_rank, trace, windows
from test_observers import Witness
from test_tensorboard import curves, steps_of

from stepscope.integrations.deepmd import StepscopeObserver, observers_from_config

BOTH = {"enable_profiler": True, "profiling": True}


def train(observer, numbers, tasks=("Default",), rank=0, world_size=1, fail_at=None):
    """Calls the hooks as the proposed trainer does, with its fields."""
    context = SimpleNamespace(rank=rank, world_size=world_size, is_chief=rank == 0)
    try:
        observer.on_train_begin(tasks, rank_context=context)
        for step in numbers:
            if step == fail_at:
                raise KeyError
            task = tasks[step % len(tasks)]
            terms = {
                "rmse": torch.tensor(float(step)).neg(),
                "l2_ener_loss": 1,
                "atomic": torch.ones(3),
            }
            result = SimpleNamespace(
                payload={"loss": torch.tensor(2.0), "more_loss": terms}, train_results=None
            )
            common = {
                "step": step,
                "display_step": step + 1,
                "task_key": task,
                "rank_context": context,
            }
            if observer.wants_step(step + 1):
                observer.on_step_end(
                    SimpleNamespace(**common, learning_rate=0.5, step_result=result)
                )
            if (step + 1) % 5 == 0 and rank == 0:
                shown = (
                    {"rmse": 9.0} if len(tasks) == 1 else {tasks[0]: {"rmse": 9.0}, tasks[1]: None}
                )
                timing = SimpleNamespace(wall_time=1.5, steps=5, eta=None)
                figures = {"train_results": shown, "valid_results": shown, "timing": timing}
                observer.on_display(SimpleNamespace(**common, learning_rate=9.0, **figures))
            if (step + 1) % 10 == 0:
                observer.on_checkpoint(SimpleNamespace(display_step=step + 1, rank_context=context))
    finally:
        observer.on_train_end(tasks, rank_context=context)


def from_config(**training):
    return StepscopeObserver(observers_from_config(training), "run")


@pytest.mark.parametrize(
    "training", [{}, {"tensorboard": False, "profiling": False, "profiling_file": "x"}]
)
def test_with_all_off_there_is_no_observer(training):
    assert observers_from_config(training) == []


def test_the_whole_file_is_not_taken_for_its_section():
    with pytest.raises(TypeError, match="section"):
        observers_from_config({"training": {"tensorboard": True}})


@pytest.mark.parametrize(
    ("training", "in_folder", "in_file"),
    [
        (BOTH, True, True),
        ({"enable_profiler": True}, True, False),
        ({"profiling": True}, False, True),
    ],
)
def test_one_export_reaches_the_places_that_were_asked_for(training, in_folder, in_file):
    train(from_config(**training), range(25))
    assert windows() == [(16, 18)]
    paths = [*Path().glob("log/rank0.*.pt.trace.json"), *Path().glob("timeline.json")]
    assert [path.name == "timeline.json" for path in paths] == [False] * in_folder + [
        True
    ] * in_file
    assert all(trace(path) == trace(paths[0]) for path in paths)
    assert (marks(paths[0]), trace(paths[0])["with_stack"], trace(paths[0])["record_shapes"]) == (
        [16, 17, 18],
        1,
        1,
    )


def test_a_run_that_ends_in_warm_up_writes_neither():
    train(from_config(**BOTH), range(10))
    assert os.listdir() == ["run"]


def test_another_rank_of_a_restarted_job_writes_its_own_trace_and_no_curves():
    train(from_config(tensorboard=True, profiling=True), range(100, 120), rank=1, world_size=2)
    assert sorted(os.listdir()) == ["run", "timeline.rank1.json"]
    assert (only_rank()["rank"], marks("timeline.rank1.json")) == (1, [116, 117, 118])


def test_tags_have_their_own_frequency_and_one_owner():
    train(from_config(tensorboard=True, tensorboard_log_dir="tb", tensorboard_freq=2), range(10))
    found = curves()
    assert found["train/rmse"] == [(step, -step) for step in range(0, 10, 2)]
    assert {value for _, value in found["learning_rate"]} == {0.5}
    assert found["valid/rmse"] == [(4, 9), (9, 9)]
    assert steps_of("timing/interval_steps") == [4, 9]
    assert {tag for tag in found if tag.startswith("train/")} == {"train/loss", "train/rmse"}


def test_multi_task_tags_name_the_task():
    train(from_config(tensorboard=True, tensorboard_log_dir="tb"), range(6), ("water", "salt"))
    assert [steps_of(f"train/{task}/rmse") for task in ("water", "salt")] == [[0, 2, 4], [1, 3, 5]]
    assert steps_of("valid/water/rmse") == [4]


def test_checkpoints_are_passed_on_and_an_exception_fails_the_attempt():
    witness = Witness()
    with contextlib.suppress(KeyError):
        train(StepscopeObserver([witness], "run"), range(20), fail_at=12)
    assert [(info.step, str(info.path)) for info in witness.infos if info.path] == [
        (9, "model.ckpt-10.pt")
    ]
    assert only_rank()["attempts"][0]["failure"]["step"] == 12
