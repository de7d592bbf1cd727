"""Success is no death, work is no hang, and a run that is cut short says so."""

import os
import subprocess
import time
from pathlib import Path

import pytest
from support import record, report, status, wait_until

import stepscope as ss

STEPS = """
    import multiprocessing, os, sys, time, stepscope
    def train(_=None):
        for _ in range(3):
            with stepscope.phase("forward"):
                time.sleep(0.01)
            stepscope.step()
"""


def states():
    return {attempt["state"] for rank in report()["ranks"] for attempt in rank["attempts"]}


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_the_idle_workers_of_pools_have_finished(script, method):
    pools = f"""
        if __name__ == "__main__":
            for _ in range(2):
                with multiprocessing.get_context("{method}").Pool(2) as pool:
                    pool.map(train, range(4))
    """
    assert "killed" not in record("python", script(STEPS, pools)).stderr
    assert (states(), report()["restarts"]) == ({"finished"}, None)


def test_leaving_by_os_exit_with_success(script):
    record("python", script(STEPS, "train(); os._exit(0)"))
    assert states() == {"finished"}


@pytest.mark.parametrize(
    ("ending", "command"),
    [
        ("train(); os._exit(1)", "exec python train.py"),
        ("train(); os.kill(os.getpid(), 9)", "python train.py | cat"),
        (
            """
            def die():
                train()
                with stepscope.phase("backward"):
                    os.kill(os.getpid(), 9)
            multiprocessing.get_context("fork").Process(target=die).start()
            """,
            "exec python train.py",
        ),
    ],
)
def test_a_real_death_is_still_one(script, ending, command):
    script(STEPS, ending)
    record("sh", "-c", command, status=None)
    assert states() == {"killed"}


@pytest.mark.parametrize(
    ("mark", "exit_status", "state"),
    [("xfail", 0, "finished"), ("filterwarnings('ignore')", 1, "failed")],
)
def test_under_pytest_the_exit_status_decides(script, mark, exit_status, state):
    tests = f"""
        import pytest
        def test_training(): train()
        @pytest.mark.{mark}
        def test_bug(): assert False
    """
    name = script(STEPS, tests, name="test_job.py")
    env = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    record("python", "-m", "pytest", name, status=exit_status, env=env)
    assert states() == {state}


def test_an_exception_that_ends_a_module_is_named(script):
    script(STEPS, "train(); raise KeyError(1)")
    record("python", "-m", "train", status=1)
    assert report()["ranks"][0]["attempts"][0]["failure"]["kind"] == "KeyError"


EXPORTING = """
    while True:
        time.sleep(0.5)
        time.sleep(0.5)
"""
COMPUTING_BETWEEN_SLEEPS = """
    while True:
        sum(range(100_000))
        time.sleep(0.1)
"""


@pytest.fixture
def after_training(script, spawn):
    def start(then, rank=None):
        name = script(STEPS, 'run = stepscope.Run("run"); train(); print(flush=True)', then)
        place = {} if rank is None else {"RANK": str(rank), "WORLD_SIZE": "2"}
        process = spawn("python", name, env={**os.environ, **place}, stdin=subprocess.PIPE)
        process.stdout.readline()

    return start


def status_after(seconds):
    """With a limit that all ranks have passed."""
    wait_until(lambda: all(rank["idle_ns"] > (seconds + 0.5) * 1e9 for rank in status()["ranks"]))
    return status("--hang-after", seconds)


@pytest.mark.parametrize("work", [EXPORTING, COMPUTING_BETWEEN_SLEEPS], ids=["stack", "cpu"])
def test_work_after_training_is_no_hang(after_training, work):
    after_training(work)
    found = status_after(2.5)
    assert found["state"] == "running"
    assert "at work for" in found["diagnosis"]


@pytest.mark.parametrize(
    "stuck",
    [
        "while not os.path.exists('never'):\n    time.sleep(0.2)",
        "time.sleep(1)\ntime.sleep(1)\nsys.stdin.read()",
    ],
    ids=["polling", "after-work"],
)
def test_a_wait_after_training_is_a_hang(after_training, stuck):
    after_training(stuck)
    wait_until(lambda: status("--hang-after", "1")["state"] == "hung")
    wait_until(lambda: status_after(3)["state"] == "hung")


def test_the_job_hangs_on_a_busy_rank_once_another_is_stuck(after_training):
    after_training("sys.stdin.read()", rank=0)
    after_training(EXPORTING, rank=1)
    found = status_after(2.5)
    assert (found["state"], found["suspects"]) == ("hung", [1])


def test_a_worker_that_waits_for_its_next_task_is_not_hung(script, spawn):
    pool = """
        with multiprocessing.get_context("fork").Pool(1) as pool:
            pool.map(train, [0])
            print(flush=True)
            sys.stdin.read()
    """
    command = ("stepscope", "run", "-o", "run", "python", script(STEPS, pool))
    process = spawn(*command, stdin=subprocess.PIPE)
    process.stdout.readline()
    wait_until(lambda: status()["ranks"][0]["stack"])
    assert status("--hang-after", "0.5")["state"] == "running"
    process.communicate()


def test_a_process_that_has_lost_its_lock_for_a_moment_is_not_killed(after_training):
    after_training("sys.stdin.read()")
    Path("run/rank0/attempt0/alive").unlink()
    wait_until(lambda: status()["state"] == "running", seconds=20)


def test_a_run_that_lacks_its_last_segment_says_so():
    with ss.Run("run") as run:
        while not Path("run/rank0/attempt0/steps.2").exists():
            for _ in range(1000):
                run.step()
            time.sleep(0.001)
        run.set_step(10**9)
    assert ss.load("run").to_dict()["warnings"] == []
    max(Path("run/rank0/attempt0").glob("steps.*")).unlink()
    (warning,) = ss.load("run").to_dict()["warnings"]
    assert "the segment after" in warning
