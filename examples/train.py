"""An ordinary training script, which knows nothing of stepscope. Its loader is too slow.

stepscope run python examples/train.py
stepscope run python examples/train.py --workers 4
"""

import argparse
import time

import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset


class RemoteImages(Dataset):
    """Noisy images of ten patterns. Each takes a millisecond to arrive, as from a file server."""

    def __init__(self, count):
        self.labels = torch.randint(10, (count,))
        self.images = torch.randn(10, 3, 32, 32)[self.labels] + torch.randn(count, 3, 32, 32)

    def __len__(self):
        return len(self.labels)

    def __getitem__(self, index):
        time.sleep(0.001)
        return self.images[index], self.labels[index]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--workers", type=int, default=0)
    parser.add_argument("--steps", type=int, default=100)
    args = parser.parse_args()

    torch.manual_seed(0)
    torch.set_num_threads(1)
    loader = DataLoader(RemoteImages(32 * args.steps), batch_size=32, num_workers=args.workers)
    model = nn.Sequential(
        nn.Conv2d(3, 32, 3, padding=1),
        nn.ReLU(),
        nn.Conv2d(32, 64, 3, stride=2, padding=1),
        nn.ReLU(),
        nn.AdaptiveAvgPool2d(4),
        nn.Flatten(),
        nn.Linear(64 * 16, 10),
    )
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)
    for step, (images, labels) in enumerate(loader):
        loss = nn.functional.cross_entropy(model(images), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % 25 == 0:
            print(f"step {step}: loss {loss.item():.3f}")


if __name__ == "__main__":
    main()
