"""Records format1_live: run it with the argument 0, which fails, and then with 12.

It has the files and records that only some jobs leave: evidence, fetches and a stall.
"""

import sys
import time

import torch

import stepscope as ss


class Samples(torch.utils.data.Dataset):
    def __len__(self):
        return 24

    def __getitem__(self, index):
        time.sleep(0.01)
        return torch.ones(3)


first = int(sys.argv[1])
model = torch.nn.Linear(3, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
observers = (
    [ss.ProfilerObserver(ss.step_range(20, 21), engine="torch", profile_memory=True)]
    if first
    else []
)
ss.Run("run", step_on="optimizer", first_step=first, observers=observers)
for step, batch in enumerate(torch.utils.data.DataLoader(Samples(), num_workers=1), first):
    model(batch).sum().backward()
    with ss.phase("naïve phase"):
        time.sleep(0.2 * (step == 9))
    if step % 5 == 4:
        with ss.phase("checkpoint"):
            time.sleep(0.002)
    if step == 16 and not first:
        time.sleep(1.4)
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB.")
    optimizer.step()
