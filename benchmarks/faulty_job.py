"""A small, real training job, alone or under torchrun, with one fault planted in it.

python faulty_job.py FAULT [--step N] [--rank R] [--steps N] [--workers N]
"""

import argparse
import gc
import os
import resource
import signal
import threading
import time

import torch
import torch.distributed as dist
from faults import EXPECTED
from torch import nn

BATCH = 16
PAUSE = 0.4  # of a fault that comes once
LAG = 0.03  # of one that comes in every step


class Samples(torch.utils.data.Dataset):
    def __init__(self, count, before_sample):
        self.inputs = torch.randn(count, 64)
        self.before_sample = before_sample

    def __len__(self):
        return len(self.inputs)

    def __getitem__(self, index):
        self.before_sample(index)
        return self.inputs[index]


class Model(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(64, width), nn.GELU(), nn.Linear(width, width), nn.GELU(), nn.Linear(width, 1)
        )
        self.lag = 0

    def forward(self, batch):
        if self.lag:
            time.sleep(self.lag)
        # Each sample stands for a sequence.
        return self.layers(batch.unsqueeze(1).expand(-1, 32, -1)).square().mean()


def wait_for_a_lock_that_is_held():
    lock = threading.Lock()
    with lock, lock:
        pass


def read_from_slow_storage():
    time.sleep(PAUSE)


def train(fault, at, faulty_rank, steps, workers, nap=0):  # noqa: PLR0912, PLR0915
    """Each forward pass sleeps for `nap` seconds, as if it waited for a device."""
    distributed = "RANK" in os.environ
    if distributed:
        dist.init_process_group("gloo")
    by_hand = fault in {"skip", "stray"}
    second_group = dist.new_group() if distributed else None
    if distributed and dist.get_rank() != faulty_rank and fault != "recompile":
        fault = "none"

    def before_sample(index):
        if index == at * BATCH and fault == "loader":
            read_from_slow_storage()
        if index == at * BATCH and fault == "deadlock":
            wait_for_a_lock_that_is_held()

    torch.manual_seed(0)
    model = inner = Model(256)
    if distributed and not by_hand:
        model = nn.parallel.DistributedDataParallel(model)
    if fault == "recompile":
        model = torch.compile(model, backend="eager", dynamic=False)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)
    loader = torch.utils.data.DataLoader(
        Samples(steps * BATCH, before_sample), batch_size=BATCH, num_workers=workers
    )
    kept = [[number] for number in range(3_000_000)] if fault == "gc" else []
    if fault == "backward_straggler":
        inner.layers[0].weight.register_hook(lambda _: time.sleep(LAG))

    for step, whole_batch in enumerate(loader):
        now = step == at
        if now and fault == "early":
            break
        inner.lag = nap + LAG * (fault == "straggler" or (fault == "slowdown" and step >= at))
        batch = whole_batch[:-1] if now and fault == "recompile" else whole_batch
        loss = model(batch)
        if now and fault in {"kill", "segfault"}:
            number = signal.SIGKILL if fault == "kill" else signal.SIGSEGV
            loss.register_hook(lambda _, number=number: os.kill(os.getpid(), number))
        if now and fault == "one_off_straggler":
            loss.register_hook(lambda _: time.sleep(PAUSE))
        loss.backward()
        if now and fault == "exception":
            raise ValueError("the loss is not a number")
        if now and fault == "stray":
            wait_for_a_lock_that_is_held()
        if by_hand and not (now and fault == "skip"):
            dist.all_reduce(inner.layers[0].weight.grad)
        if now and fault == "gc":
            gc.collect()
        if now and fault == "checkpoint":
            torch.save([torch.ones(1) for _ in range(10_000)], f"checkpoint-{os.getpid()}.pt")
        if fault == "leak":
            kept.append(torch.ones(1 << 18))
        optimizer.step()
        optimizer.zero_grad()
    if distributed:
        dist.barrier(second_group)
        dist.destroy_process_group()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fault", choices=["none", *EXPECTED])
    parser.add_argument("--step", type=int, default=30)
    parser.add_argument("--rank", type=int, default=0)
    parser.add_argument("--steps", type=int, default=60)
    parser.add_argument("--workers", type=int, default=0)
    options = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    train(options.fault, options.step, options.rank, options.steps, options.workers)
