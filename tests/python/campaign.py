"""Real training under real faults, at seeded moments. test_campaign.py sets its surroundings up.

    python campaign.py FOLDER SEED ROUNDS KILLS

FOLDER is on a small disk of its own. Each job is a fork of this process: torch is imported once.
"""

import contextlib
import ctypes
import errno
import hashlib
import itertools
import mmap
import os
import random
import resource
import shutil
import signal
import sys
import threading
import time
import traceback
from pathlib import Path

import torch
import torch._dynamo

import stepscope as ss

STEPS = 40
WINDOW = (20, 24)
EXIT_STATUS = 3

shared = mmap.mmap(-1, 4096)  # a job's finished steps, and the hash of its weights
finished = memoryview(shared)[:8].cast("q")


class Job:
    def __init__(self, fault="none", at=0, *, recorded=True):
        self.fault, self.at, self.recorded = fault, at, recorded
        self.kept = []

    def train(self):
        torch.manual_seed(0)
        model = torch.nn.Sequential(
            torch.nn.Linear(8, 16), torch.nn.Dropout(), torch.nn.Linear(16, 1)
        )
        optimizer = torch.optim.AdamW(model.parameters())
        workers = {"num_workers": 2, "persistent_workers": True} if self.fault == "workers" else {}
        loader = torch.utils.data.DataLoader(
            torch.randn(40, 8), batch_size=4, generator=torch.Generator(), **workers
        )
        endless = self.fault == "kill"
        schedule = ss.schedule(wait=5, warmup=0, active=3) if endless else ss.step_range(*WINDOW)
        self.strike(-1)
        observers = [ss.ProfilerObserver(schedule, engine="native")]
        self.run = ss.Run("run", observers=observers, enabled=self.recorded)
        batches = itertools.chain.from_iterable(itertools.repeat(loader))
        for step, batch in enumerate(itertools.islice(batches, None if endless else STEPS)):
            self.strike(step)
            optimizer.zero_grad()
            model(batch).square().mean().backward()
            optimizer.step()
            self.end_step()
        for undo in self.kept:
            undo()
        weights = b"".join(weight.detach().numpy().tobytes() for weight in model.parameters())
        shared[8:40] = hashlib.sha256(weights).digest()
        if self.fault == "hard_exit":
            os._exit(EXIT_STATUS)
        if self.fault != "no_close":
            self.run.close()

    def end_step(self):
        self.run.step()
        finished[0] += 1

    def strike(self, step):
        if step == self.at and hasattr(self, self.fault):
            getattr(self, self.fault)()

    def full_disk(self):
        with contextlib.suppress(OSError), open("filler", "wb", buffering=0) as file:
            while True:
                file.write(bytes(4096))

    def deleted(self):
        while Path("run").exists():
            shutil.rmtree("run", ignore_errors=True)

    def read_only(self):
        for folder, _, _ in os.walk("."):
            os.chmod(folder, 0o555)

    def no_descriptors(self):
        resource.setrlimit(
            resource.RLIMIT_NOFILE, (0, resource.getrlimit(resource.RLIMIT_NOFILE)[1])
        )
        with contextlib.suppress(OSError):
            os.dup(0)
            raise AssertionError("a descriptor was left")

    def size_limit(self):
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)  # as in a C++ program
        resource.setrlimit(resource.RLIMIT_FSIZE, (512, 512))

    def stalled_disk(self):
        """It ends only when training has, so a loop that waited for the disk would never end."""
        Path(os.environ["FAULT_STALL"]).touch()
        self.kept.append(Path(os.environ["FAULT_STALL"]).unlink)
        self.kept.insert(0, lambda: [self.end_step() for _ in range(70_000)])  # past a segment

    def clock_steps(self):
        clock = Path(os.environ["FAULT_CLOCK"])
        clock.write_text(str(random.Random(self.at).choice([-86400, 86400])))
        self.kept.append(clock.unlink)

    def threads(self):
        done = threading.Event()

        def record():
            while not done.wait(0.002):
                with ss.phase("elsewhere"):
                    ss.log({"sum": torch.ones(4).sum()})

        threads = [threading.Thread(target=record) for _ in range(64)]
        for thread in threads:
            thread.start()
        self.kept += [done.set, *(thread.join for thread in threads)]

    def forks(self):
        self.threads()
        for _ in range(3):
            child = os.fork()
            if child == 0:
                with ss.phase("child"):
                    ss.step()
                self.run.close()
                os._exit(0)
            assert os.waitpid(child, 0)[1] == 0


def start(job):
    """Returns the job's pid, and the pipe that is its stderr."""
    shared[:40] = bytes(40)
    reading, writing = os.pipe()
    pid = os.fork()
    if pid != 0:
        os.close(writing)
        return pid, os.fdopen(reading)
    os.dup2(writing, 2)
    signal.alarm(120)
    # Without root's privileges, which let it write anywhere.
    ctypes.CDLL(None).capset((ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)())
    try:
        job.train()
    except Exception:
        traceback.print_exc()
        os._exit(errno.EIO)
    sys.exit(EXIT_STATUS)


def clear():
    for folder, _, _ in os.walk("."):
        os.chmod(folder, 0o755)
    shutil.rmtree("run", ignore_errors=True)
    Path("filler").unlink(missing_ok=True)


def conduct(job):
    clear()
    pid, errors = start(job)
    with errors:
        said = errors.read()
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    assert status == EXIT_STATUS, (status, said)
    return shared[8:40], said.splitlines()


def check_recording(job):
    (rank,) = ss.load("run").to_dict(per_step=True)["ranks"]
    assert [step["step"] for step in rank["steps"]] == list(range(finished[0]))
    assert max(step["duration_ns"] for step in rank["steps"]) < 120e9
    assert rank["state"] == {"hard_exit": "killed", "no_close": "failed"}.get(job.fault, "finished")
    return rank


SPARE_THE_FILES = [
    "stalled_disk",
    "clock_steps",
    "threads",
    "forks",
    "workers",
    "no_close",
    "hard_exit",
]
BREAK_THE_FILES = ["full_disk", "deleted", "read_only", "no_descriptors", "size_limit"]


def try_faults(chance, weights):
    moments = [-1, chance.randrange(2, WINDOW[0]), chance.randrange(WINDOW[0] + 1, WINDOW[1])]
    for fault, at in [
        *itertools.product(BREAK_THE_FILES, moments),
        *((fault, chance.choice(moments[1:])) for fault in SPARE_THE_FILES),
    ]:
        if (fault, at) == ("deleted", -1):
            continue
        print(fault, at, flush=True)
        job = Job(fault, at)
        result, said = conduct(job)
        assert result == weights
        # Without descriptors no engine can be loaded either, and that has its own warnings.
        if (fault, at) == ("no_descriptors", -1):
            said = said[:1]
        assert len(said) == (fault in BREAK_THE_FILES), said
        assert all(line.startswith("stepscope: warning") for line in said), said
        if at >= 0 and fault != "deleted":
            rank = check_recording(job)
            assert fault in {*BREAK_THE_FILES, "hard_exit"} or rank["op_calls"] > 0


def try_kill(chance):
    clear()
    pid, errors = start(Job("kill"))
    # Some at any moment of the start, and most among steps and windows.
    if chance.random() < 0.75:
        while finished[0] == 0:
            assert os.waitpid(pid, os.WNOHANG) == (0, 0), errors.read()
            time.sleep(0.001)
    time.sleep(chance.uniform(0, 0.1))
    os.kill(pid, signal.SIGKILL)
    os.waitpid(pid, 0)
    errors.close()
    if finished[0] == 0 and not list(Path().glob("run/rank0/attempt0")):
        return
    (rank,) = ss.load("run").to_dict(per_step=True)["ranks"]
    assert rank["state"] == "killed", rank
    assert rank["step_count"] - finished[0] in {0, 1}
    assert [step["step"] for step in rank["steps"]] == list(range(rank["step_count"]))


def main(folder, seed, rounds, kills):
    os.chdir(folder)
    chance = random.Random(seed)
    weights, _ = conduct(Job(recorded=False))
    for _ in range(int(rounds)):
        try_faults(chance, weights)
    for _ in range(int(kills)):
        try_kill(chance)
    print("all survived")


if __name__ == "__main__":
    main(*sys.argv[1:])
