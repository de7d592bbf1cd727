"""The Python half of ``stepscope doctor``: prints a status, a tab and a text for each check.

Its arguments are none, ``build``, ``device PROGRAM [json]``, or ``worker`` and what that takes.
"""

from __future__ import annotations

import importlib
import os
import sys
import tempfile
from typing import Any


def say(status: str, text: str) -> None:
    print(status, " ".join(text.split()), sep="\t", flush=True)


def check_hooks(stepscope: Any, torch: Any) -> None:
    """Records three steps of a tiny model, and reads them back."""
    model = torch.nn.Linear(2, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    with tempfile.TemporaryDirectory() as folder:
        with stepscope.Run(folder, step_on="optimizer", strict=True):
            for batch in torch.utils.data.DataLoader(torch.ones(6, 2), batch_size=2):
                model(batch).sum().backward()
                optimizer.step()
        rank = stepscope.load(folder).to_dict()["ranks"][0]
    unseen = sorted({"data", "forward", "backward", "optimizer"} - set(rank["phases"]))
    if unseen or rank["step_count"] != 3:  # noqa: PLR2004
        raise RuntimeError(f"{rank['step_count']} of 3 steps, and phases missing: {unseen}")
    say("ok", f"torch {torch.__version__}: a trial run found its steps and phases.")


def check_bridge(stepscope: Any, torch: Any, build: bool) -> None:
    bridge = importlib.import_module("stepscope._engines.bridge")
    if not build and not bridge.cached_path().exists():
        bridge._compiler()
        say("note", "The native engine's bridge is compiled at its first use, or now by --build.")
        return
    path = bridge.build()
    stepscope._core.load_bridge(path)
    with stepscope.profile(engine="native") as profile:
        torch.ones(1).neg()
    if "aten::neg" not in [row.key for row in profile.key_averages()]:
        raise RuntimeError(f"{path} reports no operators; delete it")
    say("ok", f"The native engine records operators, through {path}.")


def check_accelerator(torch: Any) -> None:
    kind = importlib.import_module("stepscope._doctor.accelerator").find_kind()
    if kind is None:
        say("note", "torch sees no accelerator, so phases have host times only.")
        return
    count = getattr(torch, kind).device_count()
    say("ok", f"torch sees {count} {kind} device(s). `stepscope doctor --device` tries one out.")


def check_torch(build: bool) -> None:
    try:
        torch = importlib.import_module("torch")
    except Exception as error:
        say("FIX", f"It cannot import torch: {error}. Install it, or activate another environment.")
        return
    try:
        check_hooks(sys.modules["stepscope"], torch)
    except Exception as error:
        say("FIX", f"A trial run with torch {torch.__version__} failed: {error}. Use 2.4 or later.")
    try:
        check_bridge(sys.modules["stepscope"], torch, build)
    except Exception as error:
        say(
            "FIX",
            f"The native engine is not to be had: {error}. Install g++ 10 or later, or name a "
            "compiler in CXX. Until then windows use the torch engine, which costs more.",
        )
    check_accelerator(torch)


def main(mode: str = "", *arguments: str) -> int:
    for name in ("STEPSCOPE_DISABLE", "STEPSCOPE_LAUNCH"):
        os.environ.pop(name, None)
    python = f"{sys.executable} (Python {sys.version.split()[0]})"
    try:
        importlib.import_module("_stepscope_launch").load_package()
    except Exception as error:
        problem = f"{python} cannot load stepscope: {error}. Install it for this interpreter."
        if "json" in arguments:
            sys.exit(problem)
        say("FIX", problem)
        return 1 if mode == "device" else 0
    # torch's compiler hands sys.path to its own processes, which would find our sitecustomize.
    sys.path[:] = [entry for entry in sys.path if entry != os.path.dirname(__file__)]
    if mode == "device":
        doctor = importlib.import_module("stepscope._doctor")
        return int(doctor.main(arguments[0], as_json="json" in arguments))
    if mode == "worker":
        importlib.import_module("stepscope._doctor.worker").main(*arguments)
    else:
        say("ok", f"{python} loads stepscope.")
        check_torch(build=mode == "build")
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
