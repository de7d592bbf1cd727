"""A small transformer on the accelerator at hand, of which scripts/gpu-check keeps a recording."""

import torch
from torch import nn

device = "cuda" if torch.cuda.is_available() else torch.accelerator.current_accelerator().type
# The tests' simulated device is some 50,000 times slower than a GPU.
width, length = (32, 8) if device == "sim" else (1024, 256)
batch_size, vocabulary = 16, 256

torch.manual_seed(0)
layers = [nn.TransformerEncoderLayer(width, 8, 4 * width, batch_first=True) for _ in range(2)]
model = nn.Sequential(nn.Embedding(vocabulary, width), *layers, nn.Linear(width, vocabulary))
optimizer = torch.optim.AdamW(model.to(device).parameters())
texts = torch.randint(vocabulary, (100 * batch_size, length + 1))
loader = torch.utils.data.DataLoader(texts, batch_size, num_workers=1, pin_memory=True)

for step, batch in enumerate(loader):
    tokens = batch.to(device, non_blocking=True)
    loss = nn.functional.cross_entropy(model(tokens[:, :-1]).flatten(0, 1), tokens[:, 1:].flatten())
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    if step % 10 == 0:
        print(f"step {step}: loss {loss.item():.3f}")
