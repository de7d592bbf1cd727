"""Records the run that stands for this format version, and what its report says.

torchrun --nproc-per-node 2 tests/runs/record.py formatN    (outside the checkout)
"""

import contextlib
import json
import sys
from pathlib import Path

import torch

import stepscope

torch.distributed.init_process_group("gloo")
model = torch.nn.Linear(3, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
folder = sys.argv[1]
for first_step, fails_at in [(0, 5), (4, None)]:
    profiler = stepscope.ProfilerObserver(stepscope.step_range(2, 4), ranks=[0], record_shapes=True)
    observers = [profiler] * (first_step == 0) + [stepscope.DeviceMemoryObserver(every=4)]
    with (
        contextlib.suppress(KeyError),
        stepscope.Run(folder, observers=observers, first_step=first_step) as run,
    ):
        for step, batch in enumerate(torch.utils.data.DataLoader(torch.ones(12, 3), 2), first_step):
            with run.phase("naïve phase"):
                if step == fails_at:
                    raise KeyError("planted")
            (loss := model(batch).sum()).backward()
            optimizer.step()
            run.log({"train/loss": loss})
            run.step({"tokens": 7})
torch.distributed.barrier()
if torch.distributed.get_rank() == 0:
    kept = ("rank", "state", "step_count", "attempts", "steps", "op_calls", "top_ops", "windows")
    ranks = stepscope.load(folder).to_dict(per_step=True)["ranks"]
    for rank in ranks:
        for window in rank["windows"]:
            del window["trace"]
    said = [
        {
            **{key: rank[key] for key in kept},
            "memory": {"host": {"peak_bytes": rank["memory"]["host"]["peak_bytes"]}},
        }
        for rank in ranks
    ]
    Path(f"{folder}.json").write_text(json.dumps(said, separators=(",", ":")) + "\n")
