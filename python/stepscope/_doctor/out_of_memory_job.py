"""A script for ``stepscope run``. Its fourth forward pass asks a device for too many bytes."""

import importlib
import sys

STEPS = 3


def main(device: str, too_many: int) -> None:
    torch = importlib.import_module("torch")
    model = torch.nn.Linear(4, 4).to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for step in range(STEPS + 1):
        if step == STEPS:
            model.forward = lambda x: x + torch.empty(too_many, dtype=torch.uint8, device=device)[0]
        model(torch.ones(4, device=device)).sum().backward()
        optimizer.step()


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
