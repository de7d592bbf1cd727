"""Traces of a made-up job on one device for each rank, in Kineto's words. Times are in µs."""

import gzip
import json
from pathlib import Path

ALL_REDUCE = "ncclDevKernel_AllReduce_Sum_f32_RING_LL"
LOADER = "enumerate(DataLoader)#_MultiProcessingDataLoaderIter.__next__"
EPOCH = 1_700_000_000_000_000


class Rank:
    """A host that launches work, and a device that runs it in order."""

    def __init__(self, rank=None, world_size=None, start=EPOCH):
        self.header = {"schemaVersion": 1}
        if rank is not None:
            self.header["distributedInfo"] = {"rank": rank, "world_size": world_size}
        self.events = [
            {"ph": "M", "name": "process_name", "pid": pid, "tid": 0, "args": {"name": "python"}}
            for pid in (100, 0)
        ]
        self.host = self.device = self.step_start = start
        self.launches = 0

    def span(self, category, name, start, duration, pid=100, **args):
        event = {"ph": "X", "cat": category, "name": name, "pid": pid, "tid": 7 if pid == 0 else 1}
        self.events.append({**event, "ts": start, "dur": duration, "args": args})

    def spend(self, name, duration, category="cpu_op"):
        self.span(category, name, self.host, duration)
        self.host += duration

    def load(self, duration):
        self.spend(LOADER, duration, "user_annotation")

    def launch(self, duration, op="aten::mm", kernel="gemm", host=20):
        self.launches += 1
        start = max(self.device, self.host + 10)
        self.device = start + duration
        self.span("cuda_runtime", "cudaLaunchKernel", self.host + 2, 5, correlation=self.launches)
        self.span("kernel", kernel, start, duration, pid=0, correlation=self.launches)
        for end, pid, tid, time in ("s", 100, 1, self.host + 2), ("f", 0, 7, start):
            flow = {"ph": end, "cat": "ac2g", "name": "ac2g", "id": self.launches}
            self.events.append({**flow, "pid": pid, "tid": tid, "ts": time})
        self.spend(op, host)

    def item(self):
        wait = max(self.device - self.host, 0) + 5
        self.span("cuda_runtime", "cudaStreamSynchronize", self.host + 1, wait - 2)
        self.spend("aten::item", wait)

    def step(self, number):
        duration = self.host - self.step_start
        self.span("user_annotation", f"ProfilerStep#{number}", self.step_start, duration)
        self.step_start = self.host

    def write(self, path, clock_error=0):
        events = [{**e, "ts": e["ts"] + clock_error} if "ts" in e else e for e in self.events]
        text = json.dumps({**self.header, "traceEvents": events}).encode()
        path = Path(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(gzip.compress(text) if path.suffix == ".gz" else text)
        return path


def compute(rank, kernel=1000):
    for _ in range(10):
        rank.launch(kernel)


def train(body=compute, steps=range(5), **options):
    rank = Rank(**options)
    for step in steps:
        body(rank)
        rank.item()
        rank.step(step)
    return rank


def train_together(size, body=lambda rank, number, step: compute(rank), transfer=100, steps=5):
    """Each step ends with an all-reduce, which ends `transfer` after the last rank has come."""
    ranks = [Rank(number, size) for number in range(size)]
    for step in range(steps):
        for number, rank in enumerate(ranks):
            body(rank, number, step)
        arrivals = [max(rank.device, rank.host + 10) for rank in ranks]
        for rank, arrival in zip(ranks, arrivals, strict=True):
            rank.launch(max(arrivals) + transfer - arrival, "c10d::allreduce_", ALL_REDUCE)
            rank.item()
            rank.step(step)
    return ranks


def write_job(ranks, folder="traces", clock_errors=None):
    for number, rank in enumerate(ranks):
        rank.write(f"{folder}/worker{number}.pt.trace.json", (clock_errors or {}).get(number, 0))
    return folder
