"""Models and data that sleep in known places."""

import torch
from torch import nn


class _SleepInBackward(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, watch, phase):
        ctx.watch, ctx.phase = watch, phase
        return x.clone()

    @staticmethod
    def backward(ctx, grad):
        ctx.watch.sleep(ctx.phase)
        return grad, None, None


def sleep_in_backward(x, watch, phase="backward"):
    return _SleepInBackward.apply(x, watch, phase)


class Sleeper(nn.Module):
    """`phase` is where its forward pass is expected to be counted."""

    def __init__(self, watch, phase="forward"):
        super().__init__()
        self.watch, self.phase = watch, phase
        self.linear = nn.Linear(3, 3)

    def forward(self, x):
        self.watch.sleep(self.phase)
        return sleep_in_backward(self.linear(x), self.watch)


class SleepyData(torch.utils.data.Dataset):
    def __init__(self, watch, count, phase="data"):
        self.watch, self.count, self.phase = watch, count, phase

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        self.watch.sleep(self.phase, 0.005)
        return torch.ones(3)


def sleepy_loader(watch, batches, phase="data"):
    return torch.utils.data.DataLoader(SleepyData(watch, 2 * batches, phase), batch_size=2)


def sgd(model):
    return torch.optim.SGD(model.parameters(), lr=0.01)


def update(model, optimizer, batch=None):
    optimizer.zero_grad()
    model(torch.ones(2, 3) if batch is None else batch).sum().backward()
    optimizer.step()
