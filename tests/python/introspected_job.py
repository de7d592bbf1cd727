"""Prints what a script can learn of each hooked function, and how Dynamo treats its callers.

The output must be the same under `stepscope run` as without. The argument is a file of the places.
"""

import copy
import importlib
import inspect
import io
import json
import pickle
import re
import sys
import warnings
import weakref
from pathlib import Path
from unittest import mock

import safetensors.torch
import torch
from torch._dynamo.testing import CompileCounter
from torch._dynamo.utils import counters
from torch.jit._script import script
from torch.utils.data import DataLoader


def attempt(action, *arguments):
    try:
        return re.sub("0x[0-9a-f]+", "", str(action(*arguments)))
    except Exception as error:
        return type(error).__name__


def mocked(owner, name):
    before = getattr(owner, name)
    with mock.patch.object(owner, name, autospec=True) as stand_in:
        signature = inspect.signature(stand_in)
    return signature, getattr(owner, name) is before


LOOKS = {
    "function": lambda f: (inspect.isfunction(f), inspect.isbuiltin(f), f.__class__),
    "names": lambda f: (f.__name__, f.__qualname__, f.__module__, f.__doc__, sorted(dir(f))),
    "signature": inspect.getfullargspec,
    "source": lambda f: (inspect.getfile(f), inspect.getsource(f)),
    "code": lambda f: f.__code__.co_name,
    "weakref": lambda f: weakref.ref(f)() is f,
    "pickle": lambda f: (pickle.dumps(f), pickle.loads(pickle.dumps(f)) is f),
    "copy": lambda f: copy.deepcopy(f) is f,
}


def introspect(module, owner_name, name):
    owner = importlib.import_module(module)
    owner = getattr(owner, owner_name) if owner_name else owner
    found = {look: attempt(see, getattr(owner, name)) for look, see in LOOKS.items()}
    return {**found, "mock": attempt(mocked, owner, name)}


class Saves(torch.nn.Module):
    def forward(self, x, debug: bool = False):
        if debug:
            torch.save(x, "x.pt")
        return x + 1


def compiled(fullgraph):
    torch.manual_seed(0)
    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    loader = DataLoader(torch.utils.data.TensorDataset(torch.randn(16, 4)), batch_size=4)
    batches = iter(loader)
    scalers = [torch.amp.GradScaler("cpu", enabled=enabled) for enabled in (True, False)]
    x = torch.ones(2, 4)

    def epoch():
        for (batch,) in loader:
            loss = model(batch).square().mean()
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
        return loss

    def scaled(scaler):
        loss = model(x).sum()
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        return loss

    def reduced():
        y = x * 2
        torch.distributed.all_reduce(y)
        torch.distributed.all_reduce(y, async_op=True).wait()
        return y.sum()

    calls = {
        "epoch": epoch,
        "next": lambda: model(next(batches)[0]).sum(),
        "scaler": lambda: scaled(scalers[0]),
        "scaler off": lambda: scaled(scalers[1]),
        "save": lambda: (torch.save(x * 2, io.BytesIO()), x.sum())[1],
        "safetensors": lambda: (safetensors.torch.save_file({"x": x * 2}, "x.st"), x.sum())[1],
        "new optimizer": lambda: (torch.optim.SGD(model.parameters(), lr=1).step(), x.sum())[1],
        "collective": reduced,
    }
    found = {}
    for name, call in calls.items():
        torch.compiler.reset()
        counters.clear()
        backend = CompileCounter()
        function = torch.compile(call, backend=backend, fullgraph=fullgraph)
        results = [attempt(lambda f=function: f().item()) for _ in range(2)]
        breaks = sum(counters["graph_break"].values())
        found[name] = [results, backend.frame_count, backend.op_count, breaks]
    return found


warnings.simplefilter("ignore")
torch.distributed.init_process_group(
    "gloo", store=torch.distributed.HashStore(), rank=0, world_size=1
)
torch.optim.SGD([torch.ones(1)])
places = json.loads(Path(sys.argv[1]).read_text())
seen = {".".join(filter(None, place)): introspect(*place) for place in places}
seen["identity"] = torch.save is torch.serialization.save
seen["TorchScript"] = attempt(lambda: script(Saves()).code)
seen["compiled"], seen["fullgraph"] = compiled(False), compiled(True)
print(json.dumps(seen))

# The hooks still work after all that.
last = torch.nn.Linear(4, 1)
adam = torch.optim.Adam(last.parameters())
for rows in DataLoader(torch.ones(4, 4)):
    last(rows).sum().backward()
    safetensors.torch.save_file({"rows": rows}, "rows.st")
    adam.step()
torch.distributed.destroy_process_group()
