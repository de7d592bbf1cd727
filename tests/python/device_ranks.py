"""A job of several ranks on the simulated device: device_ranks.py HOW SLOW_RANK..."""

import contextlib
import sys

import simulated_device as sim
import torch
import torch.distributed as dist
from device_jobs import Loop, recorded

import stepscope as ss

dist.init_process_group("simccl")
rank = dist.get_rank()
for how, slow in zip(sys.argv[1::2], map(int, sys.argv[2::2]), strict=True):
    sim.configure(returns_work=how == "work")
    loop = Loop()
    model, gradient = loop.model, loop.model.weight.grad.clone()
    if rank == slow:
        model.register_forward_pre_hook(lambda *_: sim.launch(0.02))
    if how == "ddp":
        loop.model = torch.nn.parallel.DistributedDataParallel(model)
    if how == "inside":
        model.register_forward_hook(lambda *_, x=gradient: dist.all_reduce(x) and None)

    def reduce(how=how, gradient=gradient):
        if how == "async":
            dist.all_reduce(gradient, async_op=True).wait()
        elif how not in {"ddp", "inside"}:
            with ss.phase("sync") if how == "marked" else contextlib.nullcontext():
                dist.all_reduce(gradient)

    dist.barrier()
    with recorded(f"{how}{slow}"):
        for _ in range(25):
            loop.update(reduce)
dist.destroy_process_group()
