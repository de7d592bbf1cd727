"""A data-parallel job for torchrun, which leaves the times that it slept in clock<rank>.json."""

import gc
import json
import sys
from pathlib import Path

import torch
import torch.distributed as dist
from models import Sleeper, sgd, sleepy_loader, update
from support import Stopwatch

dist.init_process_group("gloo")
watch = Stopwatch()
model = torch.nn.Sequential(Sleeper(watch), Sleeper(watch))
if sys.argv[1] == "ddp":
    model = torch.nn.parallel.DistributedDataParallel(model)
else:
    from torch.distributed.fsdp import fully_shard

    mesh = dist.device_mesh.init_device_mesh("cpu", (dist.get_world_size(),))
    for module in (*model, model):
        fully_shard(module, mesh=mesh)
optimizer = sgd(model)
gc.disable()
for batch in sleepy_loader(watch, 6):
    update(model, optimizer, batch)
Path(f"clock{dist.get_rank()}.json").write_text(json.dumps(watch.ns))
dist.barrier()
dist.destroy_process_group()
