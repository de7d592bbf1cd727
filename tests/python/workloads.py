"""Training steps of three kinds of model."""

import torch
from torch import nn


def _trainer(model, batch):
    optimizer = torch.optim.AdamW(model.parameters())

    def step():
        optimizer.zero_grad()
        model(batch).square().mean().backward()
        optimizer.step()

    step()  # The first makes the optimizer's state.
    return step


def mlp():
    return _trainer(
        nn.Sequential(nn.Linear(8, 8), nn.ReLU(), nn.Dropout(), nn.Linear(8, 1)), torch.randn(4, 8)
    )


def convnet():
    layers = [
        nn.Conv2d(3, 4, 3),
        nn.BatchNorm2d(4),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Linear(36, 2),
    ]
    return _trainer(nn.Sequential(*layers), torch.randn(2, 3, 8, 8))


def transformer():
    return _trainer(nn.TransformerEncoderLayer(16, 2, 32, batch_first=True), torch.randn(2, 5, 16))
